#include "storage/disk_cache.h"

#include <gmock/gmock.h>

#include "memory_files.h"
#include "temporary_folder.h"

namespace firn::storage {
namespace {

class DiscardedOutput : public OutputFile {
 public:
  void Write(std::string_view /*bytes*/) override {}
  void Commit() override {}
};

// All of the file "f", which the store now says is `content`.
std::string ReadThrough(DiskCache& cache, std::string_view content, DiskCache::OnMiss on_miss = {}) {
  return ReadFrom(*cache.Cached("f", std::make_unique<StringInput>(content), std::move(on_miss)), 0,
                  std::ssize(content));
}

TEST(DiskCache, AFileOfAnotherSizeIsAnotherFile) {
  const TemporaryFolder folder;
  DiskCache cache(folder.path, 1 << 20);
  EXPECT_EQ(ReadThrough(cache, "the first"), "the first");
  EXPECT_EQ(ReadThrough(cache, "unfetched"), "the first");
  EXPECT_EQ(ReadThrough(cache, "shorter"), "shorter");
}

TEST(DiskCache, WhatWasWrittenIsFoundUnderItsSizeOnly) {
  const TemporaryFolder folder;
  DiskCache cache(folder.path, 1 << 20);
  const auto output = cache.CachingWrites("f", std::make_unique<DiscardedOutput>());
  output->Write("as written");
  output->Commit();
  EXPECT_EQ(ReadThrough(cache, "shorter"), "shorter");
  EXPECT_EQ(ReadThrough(cache, "not needed"), "as written");
}

TEST(DiskCache, NothingIsReadAheadThatCannotBeKept) {
  const TemporaryFolder folder;
  DiskCache cache(folder.path, 1 << 20);
  int misses = 0;
  const auto count = [&](int64_t /*offset*/) { ++misses; };
  EXPECT_EQ(ReadThrough(cache, "one", count), "one");
  EXPECT_EQ(misses, 1);

  std::filesystem::remove_all(folder.path);  // Like a full disk, it has no room.
  EXPECT_EQ(ReadThrough(cache, "another", count), "another");
  EXPECT_EQ(misses, 1);
}

}  // namespace
}  // namespace firn::storage
