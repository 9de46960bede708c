#pragma once

#include <cstdint>
#include <memory>
#include <shared_mutex>

#include "engine/data_files.h"

namespace duckdb {
class DuckDB;
}

namespace firn::engine {

// The one in-memory DuckDB instance, with pg_firn's functions and its file system. It stores nothing.
class Database {
 public:
  explicit Database(DataFiles& files);
  ~Database();

  void SetMemoryLimit(int64_t bytes);
  duckdb::DuckDB& instance() { return *instance_; }

  // Hold it for as long as a query runs.
  [[nodiscard]] std::shared_lock<std::shared_mutex> Use() { return std::shared_lock(in_use_); }
  // DuckDB remembers every file that it has read. This bounds that, and never waits.
  void ForgetOldFiles(size_t footer_bytes);

 private:
  std::shared_mutex in_use_;
  std::unique_ptr<duckdb::DuckDB> instance_;
};

}  // namespace firn::engine
