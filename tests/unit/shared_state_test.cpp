// What the engine's threads share. scripts/sanitize runs these under TSan.

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "common/json.h"
#include "common/text.h"
#include "iceberg/commit.h"
#include "iceberg/evolution.h"
#include "iceberg/scan_planning.h"
#include "memory_files.h"
#include "storage/disk_cache.h"
#include "storage/parquet_seal.h"
#include "temporary_folder.h"

namespace firn {
namespace {

void OnThreads(const std::function<void(std::mt19937&)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&work, seed] {
      std::mt19937 random(seed);
      work(random);
    });
  }
}

std::string SealedFile(size_t data_bytes) {
  const std::string data = RandomBytes(data_bytes);
  const std::string footer = "footer" + LittleEndian(uint32_t{6}) + "PAR1";
  storage::SealMaker maker;
  maker.Add(data.substr(0, 7));
  maker.Add(data.substr(7));
  return data + maker.Finish(footer) + footer;
}

TEST(Seal, NoChangedByteIsReadAsData) {
  constexpr size_t kDataBytes = 140'000;
  const std::string whole = SealedFile(kDataBytes);
  for (size_t place = 0; place < whole.size(); place += place < kDataBytes - 1000 ? 997 : 1) {
    std::string damaged = whole;
    damaged[place] ^= 4;
    storage::SealChecker checker(1 << 20);
    const auto file = checker.Checked("f", std::make_unique<StringInput>(damaged), true);
    EXPECT_THROW(ReadFrom(*file, static_cast<int64_t>(std::min(place, kDataBytes - 1)), 1), Error) << place;
  }
}

TEST(DiskCache, ThreadsReadTheFileThroughEvictionsAndDamage) {
  const TemporaryFolder folder;
  const std::string whole = SealedFile(3 << 20);
  {
    storage::SealChecker checker(1 << 20);
    storage::DiskCache cache(folder.path, 1 << 20);
    const auto file = cache.Cached("f", checker.Checked("f", std::make_unique<StringInput>(whole), true));
    OnThreads([&](std::mt19937& random) {
      for (int i = 0; i < 60; ++i) {
        const int64_t offset = static_cast<int64_t>(random() % whole.size());
        const int64_t count = std::min<int64_t>(static_cast<int64_t>(random() % 600'000), std::ssize(whole) - offset);
        ASSERT_TRUE(ReadFrom(*file, offset, count) == whole.substr(offset, count));
        std::error_code gone;
        for (const auto& block : std::filesystem::directory_iterator(folder.path, gone)) {
          if (random() % 8 == 0) std::fstream(block.path(), std::ios::in | std::ios::out) << "damage";
        }
        EXPECT_LE(cache.used_bytes(), 1U << 20);
      }
    });
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path));
}

TEST(MetadataStore, ThreadsCommitAndPlanThroughOneSmallCache) {
  using namespace iceberg;
  MemoryIo io;
  MetadataStore store(io, 40'000);
  const FileNamer namer("t", "tag");
  const SharedMetadata first =
      store.Save(NewTable("uuid", "t", {.schema = {{1, "id", {Kind::kInt}}}, .last_field_id = 1}, namer), {});
  OnThreads([&](std::mt19937&) {
    std::string path = first->path;
    for (size_t files = 1; files <= 15; ++files) {
      PreparedSnapshot next = PrepareSnapshot(store, *store.Table(path),
                                              {.added = {{.path = namer.DataPath(""), .record_count = 1}}}, namer);
      path = store.Save(std::move(next.table), std::move(next.files))->path;
      EXPECT_EQ(PlanScan(store, *store.Table(path)).tasks.size(), files);
    }
  });
}

}  // namespace
}  // namespace firn
