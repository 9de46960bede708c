#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace duckdb {
class DatabaseInstance;
}

namespace firn::engine {

// DuckDB keeps an entry for each path that it has ever opened, even with its file cache off, and open files refer to
// them. This removes an entry when no query uses its path. May be shared between threads.
class PathEntries {
 public:
  explicit PathEntries(duckdb::DatabaseInstance& instance) : instance_(instance) {}

  // The result must outlive the query's connection.
  [[nodiscard]] std::shared_ptr<void> Use(std::vector<std::string> paths);

 private:
  void Release(const std::vector<std::string>& paths);

  duckdb::DatabaseInstance& instance_;
  std::mutex mutex_;
  std::unordered_map<std::string, int> users_;
};

}  // namespace firn::engine
