#pragma once

// Checksums for a Parquet file, whose own are not read by DuckDB and do not cover the footer. The seal stands just
// before the footer, where readers allow any bytes. See docs/storage.md.

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "common/lru_cache.h"
#include "storage/object_store.h"

namespace firn::storage {

class SealMaker {
 public:
  // Takes the file's bytes in order, up to its footer.
  void Add(std::string_view bytes);
  // What goes before `footer`, which is the rest of the file.
  std::string Finish(std::string_view footer) const;

 private:
  std::vector<uint32_t> sums_;
  int64_t bytes_ = 0;
};

// May be shared between threads.
class SealChecker {
 public:
  explicit SealChecker(size_t cache_bytes) : seals_(cache_bytes) {}

  // Its reads throw Error for bytes that were not written so.
  // With `checks_once`, a block that has passed is trusted for as long as the file's version stays.
  std::unique_ptr<InputFile> Checked(std::string url, std::unique_ptr<InputFile> file, bool checks_once);

 private:
  class Input;
  struct Seal {
    int64_t covered_bytes = 0;
    std::vector<uint32_t> sums;
    mutable std::vector<std::atomic<bool>> passed;
  };

  LruCache<Seal> seals_;
};

}  // namespace firn::storage
