#pragma once

#include <memory>
#include <optional>
#include <semaphore>
#include <string>

#include "storage/disk_cache.h"
#include "storage/object_store.h"
#include "storage/parquet_seal.h"

namespace firn::engine {

// How scans get at Parquet files: checked against their seals and, for a remote one, through the disk cache.
class DataFiles {
 public:
  DataFiles(storage::ObjectStore& store, size_t memory_bytes, size_t disk_bytes);

  // `size` is given for a file of our own tables, which never changes.
  std::unique_ptr<storage::InputFile> Open(const std::string& url, std::optional<int64_t> size,
                                           storage::DiskCache::OnMiss on_miss = {});
  // For a file of our own tables.
  std::unique_ptr<storage::OutputFile> Create(const std::string& url);

  size_t disk_bytes() { return cache_.used_bytes(); }

  // One for each thread that may read ahead, which takes a few megabytes. None if the cache is too small to gain.
  std::counting_semaphore<> read_ahead_slots;

 private:
  storage::ObjectStore& store_;
  storage::SealChecker seals_;
  storage::DiskCache cache_;
};

// Throws Error unless the file has the size that its manifest states.
void CheckFileSize(const std::string& url, const storage::InputFile& file, int64_t recorded);

}  // namespace firn::engine
