#pragma once

// A read from a bucket costs a network round trip, and queries read the same files again and again. So blocks of remote
// files are kept on the local disk, within a budget. The cache is never the only copy: a block that cannot be written
// is not kept, and one that fails its checksum is fetched again. The index is in memory. A block's file ends in
// its entry, from which the next engine builds the index again.

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/lru_cache.h"
#include "storage/object_store.h"

namespace firn::storage {

// May be shared between threads.
class DiskCache {
 public:
  // It takes over the blocks that are in `folder`, in the background.
  DiskCache(std::string folder, size_t capacity_bytes);

  // Called with the offset of a read that has to wait for the store, so that the caller can read ahead. Not called if
  // the disk has no room for what would be read ahead.
  using OnMiss = std::function<void(int64_t)>;

  // Wraps `file`, so that its reads go through the cache. Files with the same `key` and size are taken to have the same
  // content.
  std::unique_ptr<InputFile> Cached(const std::string& key, std::unique_ptr<InputFile> file, OnMiss on_miss = {});
  // Wraps a new file, so that what is written is cached too: it is likely to be read soon.
  std::unique_ptr<OutputFile> CachingWrites(std::string key, std::unique_ptr<OutputFile> file);

  // Deletes the blocks of each file whose key, up to its first line break, passes the test.
  void Evict(const std::function<bool(const std::string&)>& is_unwanted);

  size_t used_bytes() { return blocks_.used_bytes(); }

 private:
  class Input;
  class Output;
  struct Block {
    std::shared_ptr<const std::string> path;  // The file is unlinked when the last copy of this pointer goes.
    int64_t size = 0;
    std::vector<uint32_t> checksums;  // One for each page, so that a small read need not check the whole block.
  };

  bool Get(const std::string& key, int64_t offset, int64_t count, char* out);
  void Put(const std::string& key, std::string_view bytes);
  // Appends the block's entry to its file, and adds it to the index.
  void Enter(const std::string& key, const Block& block);
  void LoadEntries();

  const std::string folder_;
  const bool is_on_;
  const uint64_t first_serial_;  // A block's file is named by its number. Those of earlier engines are lower.
  std::atomic<uint64_t> serial_ = first_serial_;
  LruCache<Block> blocks_;
  std::mutex mutex_;
  // Blocks that a thread is fetching. Other threads wait for it instead of fetching them too.
  std::unordered_map<std::string, std::shared_future<void>> in_flight_;
  std::shared_future<void> loaded_;
};

}  // namespace firn::storage
