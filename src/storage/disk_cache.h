#pragma once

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

// Blocks of remote files on the local disk, within a budget. It holds no truth: a block that cannot be written is not
// kept, and one that fails its checksum is fetched again. Its index is in memory. May be shared between threads.
class DiskCache {
 public:
  // `folder` is empty or absent.
  DiskCache(std::string folder, size_t capacity_bytes);

  // Is told the offset of a read that has to wait for the store, unless the disk has no room to read ahead into.
  using OnMiss = std::function<void(int64_t)>;

  // `key` and the file's size stand for its content.
  std::unique_ptr<InputFile> Cached(const std::string& key, std::unique_ptr<InputFile> file, OnMiss on_miss = {});
  // Keeps what is written to a new file, which is likely to be read soon.
  std::unique_ptr<OutputFile> Filling(std::string key, std::unique_ptr<OutputFile> file);

  size_t used_bytes() { return blocks_.used_bytes(); }

 private:
  class Input;
  class Output;
  struct Block {
    std::shared_ptr<const std::string> path;  // Its file goes with it.
    std::vector<uint32_t> checksums;          // Of its pages, so that a small read need not check it all.
  };

  bool Get(const std::string& key, int64_t offset, int64_t count, char* out);
  void Put(const std::string& key, std::string_view bytes);

  const std::string folder_;
  const bool is_on_;
  std::atomic<uint64_t> serial_ = 0;
  LruCache<Block> blocks_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_future<void>> under_way_;  // So that no block is fetched twice at once.
};

}  // namespace firn::storage
