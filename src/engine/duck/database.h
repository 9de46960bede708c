#pragma once

#include <cstdint>
#include <memory>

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

 private:
  std::unique_ptr<duckdb::DuckDB> instance_;
};

}  // namespace firn::engine
