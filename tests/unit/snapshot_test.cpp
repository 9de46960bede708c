#include <gmock/gmock.h>

#include "common/error.h"
#include "common/json.h"
#include "iceberg/commit.h"
#include "iceberg/evolution.h"
#include "iceberg/puffin.h"
#include "iceberg/scan_planning.h"
#include "memory_files.h"
#include "protocol/wire.h"

namespace firn::iceberg {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

DataFile File(const std::string& path, const std::string& partition, Content content = Content::kData) {
  DataFile file{.content = content, .path = path, .partition = {partition}, .record_count = 1};
  if (content == Content::kEqualityDeletes) file.equality_ids = {1};
  return file;
}

// A table (id, part), partitioned by part.
class Snapshots : public testing::Test {
 protected:
  void Commit(FileChanges changes) {
    PreparedSnapshot next = PrepareSnapshot(store, *table, std::move(changes), namer);
    table = store.Save(std::move(next.table), std::move(next.files));
  }

  std::vector<std::string> DeletesOf(const std::string& path) {
    MetadataStore uncached(io, 0);
    for (const FileTask& task : PlanScan(uncached, *uncached.Table(table->path)).tasks) {
      if (task.file->path == path) return DeleteKeys(task);
    }
    return {"no such file"};
  }

  MemoryIo io;
  MetadataStore store{io, 1 << 20};
  FileNamer namer{"t", "tag"};
  SharedMetadata table = store.Save(NewTable("uuid", "t",
                                             {.schema = {{1, "id", {Kind::kInt}}, {2, "part", {Kind::kString}}},
                                              .last_field_id = 2,
                                              .partition_by = ParsePartitionBy("part")},
                                             namer),
                                    {});
};

TEST_F(Snapshots, AScanOfManyTablesReadsNoMetadataFileTwice) {
  std::vector<std::string> versions;
  for (int i = 0; i < 40; ++i) {
    Commit({.added = {File("t/" + std::to_string(i), "a")}});
    versions.push_back(table->path);
  }
  MetadataStore small(io, 1 << 20);  // Too small for all those documents.
  for (const std::string& path : versions) small.State(path);
  for (const std::string& path : versions) io.files.erase(path);
  EXPECT_THROW(small.Table(versions[0]), std::exception);
  for (size_t i = 0; i < versions.size(); ++i)
    EXPECT_EQ(PlanScan(small, *small.State(versions[i])).tasks.size(), i + 1);
}

TEST_F(Snapshots, EqualityDeletesReachOlderFilesOfTheirPartitionOnly) {
  Commit({.added = {File("old-a", "A"), File("old-b", "B")}});
  Commit({.added = {File("same-a", "A"), File("deletes", "A", Content::kEqualityDeletes)}});
  EXPECT_THAT(DeletesOf("old-a"), ElementsAre("deletes"));
  EXPECT_THAT(DeletesOf("old-b"), IsEmpty());
  EXPECT_THAT(DeletesOf("same-a"), IsEmpty());
}

TEST_F(Snapshots, PositionDeletesReachTheirOwnSnapshotButNoLaterOne) {
  Commit({.added = {File("same", "A"), File("deletes", "A", Content::kPositionDeletes)}});
  Commit({.added = {File("later", "A")}});
  EXPECT_THAT(DeletesOf("same"), ElementsAre("deletes"));
  EXPECT_THAT(DeletesOf("later"), IsEmpty());
}

TEST_F(Snapshots, ACommitFailsIfItsFileGainedDeletesOrLeft) {
  const auto fails_to_serialize = testing::Throws<Error>(testing::Field(&Error::code, "40001"));
  Commit({.added = {File("data", "A")}});
  Commit({.added = {File("deletes", "A", Content::kPositionDeletes)}});
  EXPECT_THAT([&] { Commit({.removed = {"data"}, .expected = {{"data", {}}}}); }, fails_to_serialize);
  const FileChanges removal{.removed = {"data"}, .expected = {{"data", {"deletes"}}}};
  Commit(removal);
  EXPECT_EQ(table->current.value_or(Snapshot{.totals = {.delete_files = 1}}).totals.delete_files, 0);
  EXPECT_THAT([&] { Commit(removal); }, fails_to_serialize);
}

TEST_F(Snapshots, AMetadataFileCutAnywhereIsAnErrorAndNeverFewerFiles) {
  Commit({.added = {File("data", "A")}});
  const std::string list = table->current.value_or(Snapshot{}).manifest_list;
  for (const std::string& path : {table->path, list, store.Manifests(*table)->at(0).path}) {
    const std::string whole = io.files[path];
    const size_t content = path == table->path ? whole.rfind('}') + 1 : whole.size();  // White space follows JSON.
    for (size_t length = 0; length < content; ++length) {
      io.files[path] = whole.substr(0, length);
      ASSERT_THAT([&] { DeletesOf("data"); }, testing::ThrowsMessage<Error>(testing::HasSubstr(path))) << length;
    }
    io.files[path] = whole;
  }
}

TEST_F(Snapshots, AFlippedBitInAMetadataFileIsAnErrorOrChangesNothing) {
  Commit({.added = {File("data", "A")}});
  const auto read = [&] {
    MetadataStore uncached(io, 0);
    const SharedMetadata loaded = uncached.Table(table->path);
    std::string seen = loaded->document->dump();
    for (const FileTask& task : PlanScan(uncached, *loaded).tasks) seen += protocol::Encode(*task.file).view();
    return seen;
  };
  const std::string expected = read();
  for (auto& [path, bytes] : io.files) {
    for (size_t place = 0; place < bytes.size(); ++place) {
      const auto bit = static_cast<char>(1 << place % 7);
      bytes[place] = static_cast<char>(bytes[place] ^ bit);
      try {
        EXPECT_EQ(read(), expected) << path << " at " << place;
      } catch (const Error& error) {
        EXPECT_THAT(error.message, testing::HasSubstr(path));
      }
      bytes[place] = static_cast<char>(bytes[place] ^ bit);
    }
  }
}

TEST(DeletionVector, AnyFlippedByteIsAnError) {
  PositionSet positions;
  for (const uint64_t position : {0, 5, 70'000}) positions.Add(position);
  DataFile entry{.referenced_data_file = "data"};
  const std::string file = WriteDeletionVector(positions, entry);
  const std::string blob = file.substr(entry.content_offset.value_or(0), entry.content_bytes.value_or(0));
  EXPECT_EQ(ReadDeletionVector(entry, blob, 70'001).Count(), 3);
  EXPECT_THROW(ReadDeletionVector(entry, blob, 70'000), Error);
  for (size_t i = 0; i < blob.size(); ++i) {
    std::string damaged = blob;
    damaged[i] ^= 1;
    EXPECT_THROW(ReadDeletionVector(entry, damaged, 70'001), Error) << i;
  }
}

}  // namespace
}  // namespace firn::iceberg
