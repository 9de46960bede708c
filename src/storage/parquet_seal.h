#pragma once

// Parquet's own page checksums do not cover the footer, and DuckDB does not check them, so a damaged file could give
// wrong rows without an error. Our files therefore carry a seal: a CRC-32 for each block of the file, and one for the
// footer. It stands just before the footer, where readers allow any bytes. docs/storage.md has the format.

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
  // Returns the seal, to be written before `footer`, which is the rest of the file.
  std::string Finish(std::string_view footer) const;

 private:
  std::vector<uint32_t> sums_;
  int64_t bytes_ = 0;
};

// May be shared between threads.
class SealChecker {
 public:
  explicit SealChecker(size_t cache_bytes) : seals_(cache_bytes) {}

  // Wraps `file`, so that a read throws Error if a block fails its checksum or the file has no seal.
  // With `checks_once`, a block that has passed is not checked again until InputFile::version changes.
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
