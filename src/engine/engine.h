#pragma once

#include <atomic>
#include <memory>

#include "common/error.h"
#include "common/lru_cache.h"
#include "common/row_set.h"
#include "engine/duck/database.h"
#include "engine/store_io.h"
#include "iceberg/metadata_store.h"
#include "storage/any_store.h"

namespace firn::engine {

// What all requests share. It holds caches and no truth.
//
// Of the memory limit, DuckDB gets 5/8, the writers' buffers 1/4 and each of the two caches 1/16.
// The caches keep the size they had at the start.
class Engine {
 public:
  explicit Engine(int64_t memory_limit)
      : metadata(io, memory_limit / 16), deleted_positions(memory_limit / 16), database(store) {
    SetMemoryLimit(memory_limit);
  }

  void SetMemoryLimit(int64_t bytes) {
    if (memory_limit_.exchange(bytes) != bytes) database.SetMemoryLimit(bytes / 8 * 5);
  }
  int64_t WriterBudget() const { return memory_limit_ / 4 / std::max(active_writers.load(), 1); }

  storage::AnyStore store;
  StoreIo io{store};
  iceberg::MetadataStore metadata;
  LruCache<PositionSet> deleted_positions;  // By data file and the delete files that apply to it.
  Database database;
  std::atomic<int> active_writers = 0;

 private:
  std::atomic<int64_t> memory_limit_ = 0;
};

}  // namespace firn::engine
