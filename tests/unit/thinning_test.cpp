// A thinned metadata file is the same table, and gives back the history that the whole file had.

#include <gmock/gmock.h>

#include <random>

#include "common/json.h"
#include "iceberg/commit.h"
#include "iceberg/evolution.h"
#include "iceberg/expiry.h"
#include "iceberg/history.h"
#include "memory_files.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

class Thinning : public testing::TestWithParam<int> {
 protected:
  void Keep(TableMetadata next, std::vector<NewFile> files = {}) {
    table = store.Save(std::move(next), std::move(files));
    whole[table->path] = json::parse(io.files.at(table->path));
    if (const auto thinned = Thin(*table)) thin[table->path] = thinned->text;
  }

  void Append(const std::string& branch) {
    const auto head = store.Table(table->path + VersionAddress::Suffix(VersionAddress::kBranch, branch));
    PreparedSnapshot next = PrepareSnapshot(store, *head, {.added = {{.path = "t/a", .record_count = 1}}}, namer);
    Keep(std::move(next.table), std::move(next.files));
  }

  void Change(json document) { Keep(NextVersion(table.get(), std::move(document), namer)); }

  // Commits to two branches, with tags, rollbacks and expiry in between.
  void MakeHistory(std::mt19937& random) {
    Append(kMainBranch);
    Change(CreateRef(*table, "side", /*is_branch=*/true));
    for (int step = 0; step < 300; ++step) {
      const std::vector<Snapshot> snapshots = table->Snapshots();
      const int64_t some = snapshots.at(random() % snapshots.size()).id;
      const auto roll = random() % 100;
      if (roll < 2) {
        Change(CreateRef(table->At(table->FindSnapshot(some)), std::to_string(step), /*is_branch=*/false));
      } else if (roll < 5) {
        Change(MoveBranch(*table, kMainBranch, some));
      } else if (roll < 9) {
        const auto names_it = [&](const auto& ref) { return ref.second.snapshot_id == some; };
        if (std::ranges::none_of(table->Refs(), names_it)) Keep(Expire(*table, {some}, {0, INT64_MAX}, namer).value());
      } else {
        Append(roll < 25 ? "side" : kMainBranch);
      }
    }
    for (const auto& [path, text] : thin) io.files[path] = text;
  }

  MemoryIo io;
  MetadataStore store{io, 1 << 24};
  FileNamer namer{"t", "0123456789abcdef-7"};
  SharedMetadata table =
      store.Save(NewTable("uuid", "t", {.schema = {{1, "id", {Kind::kInt}}}, .last_field_id = 1}, namer), {});
  std::map<std::string, json> whole;
  std::map<std::string, std::string> thin;
};

json WithoutKeys(json document, std::initializer_list<const char*> keys) {
  for (const char* key : keys) document.erase(key);
  return document;
}

// Expiry adds notes to the summaries of snapshots that it keeps. An earlier file has those snapshots without them.
json SnapshotsOf(const json& document) {
  json snapshots = document.at("snapshots");
  for (json& snapshot : snapshots)
    snapshot["summary"] = WithoutKeys(snapshot["summary"], {"firn.ancestor-id", "firn.current-between-ms"});
  return snapshots;
}

TEST_P(Thinning, EveryVersionGetsItsHistoryBack) {
  std::mt19937 random(GetParam());
  MakeHistory(random);
  ASSERT_GT(thin.size(), 250);
  for (const auto& [path, text] : thin) {
    MetadataStore fresh(io, 0);
    const json restored = *fresh.Table(path)->document;
    const json& expected = whole.at(path);
    ASSERT_EQ(SnapshotsOf(restored), SnapshotsOf(expected)) << path;
    ASSERT_EQ(WithoutKeys(restored, {"snapshots", "metadata-log"}),
              WithoutKeys(expected, {"snapshots", "metadata-log"}));
  }
}

TEST_P(Thinning, OtherEnginesFindEachRefAndLoggedSnapshot) {
  std::mt19937 random(GetParam());
  MakeHistory(random);
  for (const auto& [path, text] : thin) {
    const json stored = json::parse(text);
    std::set<json> ids;
    for (const json& snapshot : stored.at("snapshots")) ids.insert(snapshot.at("snapshot-id"));
    ASSERT_EQ(stored.at("refs"), whole.at(path).at("refs"));
    for (const json& entry : stored.at("refs")) ASSERT_TRUE(ids.contains(entry.at("snapshot-id"))) << path;
    for (const json& entry : stored.at("snapshot-log")) ASSERT_TRUE(ids.contains(entry.at("snapshot-id"))) << path;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Thinning, testing::Values(1, 2));

}  // namespace
}  // namespace firn::iceberg
