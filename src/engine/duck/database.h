#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/lru_cache.h"
#include "engine/data_files.h"

namespace duckdb {
class Connection;
class DuckDB;
class SQLStatement;
}  // namespace duckdb

namespace firn::engine {

class MemoryPool;

// The one in-memory DuckDB instance, with pg_firn's functions and its file system. It stores nothing.
class Database {
 public:
  explicit Database(DataFiles& files);
  ~Database();

  // The memory for all queries together.
  void SetBudget(int64_t bytes);
  MemoryPool& memory_pool() { return *memory_pool_; }
  duckdb::DuckDB& instance() { return *instance_; }

  // Parses `sql`, with a cache. Parsing is a third of a small query's time, and the same text recurs because values are
  // passed as parameters.
  std::shared_ptr<const duckdb::SQLStatement> Parse(duckdb::Connection& connection, const std::string& sql);

  // Shrinks DuckDB's cache of Parquet footers to `kept_bytes`.
  void EvictParquetFooters(size_t kept_bytes);

  // What DuckDB counts as in use, without the withheld bytes.
  int64_t UsedMemory();
  // Takes `bytes` from DuckDB's budget until the next call, so that queries spill or fail that much sooner. Only one
  // thread, the memory guard's, may call these two.
  void WithholdMemory(int64_t bytes);

 private:
  std::unique_ptr<duckdb::DuckDB> instance_;
  std::unique_ptr<MemoryPool> memory_pool_;
  LruCache<std::shared_ptr<const duckdb::SQLStatement>> statements_;
  int64_t withheld_bytes_ = 0;
};

}  // namespace firn::engine
