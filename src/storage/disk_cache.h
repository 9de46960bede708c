#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "common/lru_cache.h"
#include "storage/object_store.h"

namespace firn::storage {

// Blocks of remote files on the local disk, within a budget. It holds no truth: a block that cannot be written is not
// kept, and one that fails its checksum is fetched again. Its index is in memory. May be shared between threads.
class DiskCache {
 public:
  // `folder` is empty or absent.
  DiskCache(std::string folder, size_t capacity_bytes);

  // `key` stands for the file's content.
  std::unique_ptr<InputFile> Cached(std::string key, std::unique_ptr<InputFile> file);

  size_t used_bytes() { return blocks_.used_bytes(); }

 private:
  class Input;
  struct Block {
    std::shared_ptr<const std::string> path;  // Its file goes with it.
    uint32_t checksum = 0;
  };

  bool Get(const std::string& key, std::string& bytes);
  void Put(const std::string& key, std::string_view bytes);

  const std::string folder_;
  const bool is_on_;
  std::atomic<uint64_t> serial_ = 0;
  LruCache<Block> blocks_;
};

}  // namespace firn::storage
