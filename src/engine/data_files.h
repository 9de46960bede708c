#pragma once

#include <memory>
#include <optional>
#include <semaphore>
#include <string>

#include "storage/disk_cache.h"
#include "storage/object_store.h"
#include "storage/parquet_seal.h"

namespace firn::engine {

// Opens Parquet files for scans. A file that pg_firn wrote is verified against its checksums (storage/parquet_seal.h),
// and a remote file is read through the disk cache.
class DataFiles {
 public:
  DataFiles(storage::ObjectStore& store, size_t memory_bytes, size_t disk_bytes);

  // `size` is the one that the file's manifest entry states, if it has an entry that can be trusted.
  std::unique_ptr<storage::InputFile> Open(const std::string& url, std::optional<int64_t> size,
                                           storage::DiskCache::OnMiss on_miss = {});
  // Creates a data or delete file. A remote one is also put in the disk cache, since it is likely to be read soon.
  std::unique_ptr<storage::OutputFile> Create(const std::string& url);

  // Removes from the disk cache the files whose URLs pass the test.
  void Evict(const std::function<bool(const std::string&)>& is_unwanted) { cache_.Evict(is_unwanted); }

  size_t disk_bytes() { return cache_.used_bytes(); }

  // Limits the threads of all ReadAheads together, since each takes a few megabytes. There are no slots if the disk
  // cache is too small to gain from reading ahead.
  std::counting_semaphore<> read_ahead_slots;

 private:
  storage::ObjectStore& store_;
  storage::SealChecker seals_;
  storage::DiskCache cache_;
};

// Throws Error unless the file has the size that its manifest states.
void CheckFileSize(const std::string& url, const storage::InputFile& file, int64_t recorded);

}  // namespace firn::engine
