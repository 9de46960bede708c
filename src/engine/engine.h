#pragma once

#include <atomic>
#include <memory>

#include "common/error.h"
#include "common/lru_cache.h"
#include "common/row_set.h"
#include "engine/data_files.h"
#include "engine/duck/database.h"
#include "engine/lookup/lookup_cache.h"
#include "engine/memory_ceiling.h"
#include "engine/metadata_thinner.h"
#include "engine/row_moves.h"
#include "engine/store_io.h"
#include "engine/version_hints.h"
#include "iceberg/metadata_store.h"
#include "storage/any_store.h"

namespace firn::engine {

// What all requests share. Its state is only caches, so the engine can be killed and restarted without losing data.
//
// Of the memory limit, DuckDB gets 5/8, the writers' buffers 1/4 and the caches 1/8 together.
// Lookups may take another 1/8 from DuckDB, for their own cache.
// The caches keep the size they had at the start.
class Engine {
 public:
  Engine(int64_t memory_limit, int64_t disk_cache_bytes)
      : data_files(store, memory_limit / 64, disk_cache_bytes),
        metadata(io, memory_limit / 16),
        thinner(store, metadata, memory_limit / 128),
        deleted_positions(memory_limit * 5 / 128),
        lookup_cache(memory_limit / 8),
        database(data_files) {
    SetMemoryLimit(memory_limit);
  }

  void SetMemoryLimit(int64_t bytes) {
    memory_limit_ = bytes;
    SetProcessMemoryLimit(bytes);
    database.SetBudget(QueryBudget() - std::min(static_cast<int64_t>(lookup_cache.used_bytes()), bytes / 8));
  }
  int64_t memory_limit() const { return memory_limit_; }
  int64_t QueryBudget() const { return memory_limit_ / 8 * 5; }
  // For DuckDB's cache of Parquet footers, whose real size is several times what DuckDB reports.
  int64_t FooterBudget() const { return memory_limit_ / 64; }
  // For the bloom filters that one TableWriter holds. Compaction takes a file that has reached it for a full one.
  int64_t FilterBudget() const { return memory_limit_ / 16; }
  // The share of each running TableWriter.
  int64_t WriterBudget() const { return memory_limit_ / 4 / std::max(active_writers.load(), 1); }

  storage::AnyStore store;
  StoreIo io{store};
  DataFiles data_files;
  iceberg::MetadataStore metadata;
  MetadataThinner thinner;
  VersionHints hints{store};
  LruCache<PositionSet> deleted_positions;  // By data file and the delete files that apply to it.
  LookupCache lookup_cache;
  RecentMoves moves;
  Database database;
  std::atomic<int> active_jobs = 0;
  std::atomic<int> active_writers = 0;

 private:
  std::atomic<int64_t> memory_limit_ = 0;
};

}  // namespace firn::engine
