#include "iceberg/commit.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <unordered_set>

#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "common/url.h"
#include "iceberg/evolution.h"
#include "iceberg/history.h"
#include "iceberg/limits.h"
#include "iceberg/name_mapping.h"
#include "iceberg/scan_planning.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;
using KeySet = std::unordered_set<std::string>;

// A manifest holds either data files or delete files, of one partition spec. So entries can share a manifest only if
// they agree in this pair: whether they are deletes, and their spec id.
using Group = std::pair<bool, int32_t>;

constexpr ptrdiff_t kSmallManifestFiles = 1000;
// Commits add manifests, and each must list them all. Small ones are merged once a group has this many, so that the
// cost of a commit does not grow with the table's history.
constexpr int kManifestsToMerge = 100;

Group GroupOf(const ManifestFile& manifest) { return {manifest.holds_deletes, manifest.spec_id}; }

bool IsSmall(const ManifestFile& manifest) {
  return manifest.HasLiveFiles() && manifest.added.files + manifest.existing.files < kSmallManifestFiles;
}

// The groups that have at least `least` small manifests.
std::set<Group> GroupsToMerge(const std::vector<ManifestFile>& manifests, int least) {
  std::map<Group, int> counts;
  std::set<Group> groups;
  for (const ManifestFile& manifest : manifests) {
    if (!IsSmall(manifest)) continue;
    const Group group = GroupOf(manifest);
    ++counts[group];
    if (counts[group] >= least) groups.insert(group);
  }
  return groups;
}

// See FileChanges::expected.
void CheckForConflicts(const ScanPlan& plan, const FileChanges& changes) {
  auto unconfirmed = changes.expected;
  for (const FileTask& task : plan.tasks) {
    const auto expected = unconfirmed.find(task.file->path);
    if (expected != unconfirmed.end() && expected->second == DeleteKeys(task)) unconfirmed.erase(expected);
  }
  if (unconfirmed.empty()) return;
  throw ConcurrentUpdate("Another transaction changed the rows of data file " + Quoted(unconfirmed.begin()->first) +
                         ".");
}

void Count(Totals& totals, const DataFile& file) {
  totals.bytes += file.content_bytes.value_or(file.bytes);
  switch (file.content) {
    case Content::kData:
      totals.data_files += 1;
      totals.records += file.record_count;
      break;
    case Content::kPositionDeletes:
      totals.delete_files += 1;
      totals.position_deletes += file.record_count;
      break;
    case Content::kEqualityDeletes:
      totals.delete_files += 1;
      totals.equality_deletes += file.record_count;
      break;
  }
}

class SnapshotBuilder {
 public:
  SnapshotBuilder(MetadataStore& store, const TableMetadata& base, const FileNamer& namer)
      : store_(store), base_(base), namer_(namer), document_(base.document.WithoutHistory()) {
    snapshot_.id = Load<int64_t>(RandomBytes(sizeof(int64_t)).data()) & std::numeric_limits<int64_t>::max();
    snapshot_.sequence = CheckedSum(base.last_sequence, 1);
    snapshot_.manifest_list = namer.MetadataPath("snap-" + std::to_string(snapshot_.id) + "-", ".avro");
  }

  PreparedSnapshot Build(FileChanges changes) && {
    KeySet removed(changes.removed.begin(), changes.removed.end());
    KeySet needed_deletes;
    const bool removes = changes.remove_all || !removed.empty() || !changes.expected.empty();
    if (removes && !changes.remove_all) {
      const ScanPlan plan = PlanScan(store_, base_);
      CheckForConflicts(plan, changes);
      for (const FileTask& task : plan.tasks) {
        if (removed.contains(task.file->path)) continue;
        for (const SharedFile& deletes : task.deletes) needed_deletes.insert(deletes->Key());
      }
    }

    const auto manifests = store_.Manifests(base_);
    const std::set<Group> merged = GroupsToMerge(*manifests, changes.is_compaction ? 1 : kManifestsToMerge);
    for (const ManifestFile& manifest : *manifests) {
      if (!manifest.HasLiveFiles()) continue;
      const bool merges = IsSmall(manifest) && merged.contains(GroupOf(manifest));
      const bool forgets = changes.forgets_removed_files && (manifest.deleted.files > 0 || !manifest.has_counts);
      if (!removes && !merges && !forgets) {
        manifests_.push_back(manifest);
        continue;
      }
      CarryOver(manifest, merges, /*changed=*/forgets, [&](const DataFile& file) {
        const std::string key = file.Key();
        return removes && (changes.remove_all || removed.contains(key) ||
                           (manifest.holds_deletes && !needed_deletes.contains(key)));
      });
    }
    if (!changes.adopted.empty()) {
      if (!changes.remove_all) CheckNotInTable(store_, base_, changes.adopted);
      SetNameMapping(document_, ExtendedMapping(base_.name_mapping, base_.schema));
    }
    AddFiles(changes.added);
    WriteGroups();
    AddSnapshot(changes.is_compaction);
    return {NextVersionWithHistory(base_, std::move(document_), namer_), std::move(files_)};
  }

 private:
  void AddManifest(const PartitionSpec& spec, const std::vector<ManifestEntry>& entries) {
    EncodedManifest manifest = WriteManifest(base_, spec, snapshot_, entries);
    manifest.description.path = namer_.MetadataPath("", "-m.avro");
    files_.push_back({manifest.description.path, std::move(manifest.bytes)});
    manifests_.push_back(std::move(manifest.description));
  }

  void AddFiles(std::vector<DataFile>& files) {
    for (DataFile& file : files) {
      // An equality delete file applies to all partitions only if its spec has no fields.
      if (file.spec_id == kNoSpecYet || (file.content == Content::kEqualityDeletes && file.partition.empty())) {
        file.spec_id = UnpartitionedSpec(base_, document_).id;
      }
      groups_[{file.content != Content::kData, file.spec_id}].push_back({EntryStatus::kAdded, &file});
      Count(added_, file);
    }
  }

  void WriteGroups() {
    for (const auto& [group, entries] : groups_) {
      const PartitionSpec spec =
          entries[0].file->partition.empty() ? PartitionSpec{group.second} : base_.Spec(group.second);
      for (auto first = entries.begin(); first != entries.end();) {
        const auto end = first + std::min(entries.end() - first, 2 * kSmallManifestFiles);
        AddManifest(spec, {first, end});
        first = end;
      }
    }
  }

  // Carries a manifest of the parent snapshot into the new one. With `merges`, its entries join its group's new
  // manifest. Otherwise it is rewritten if it is `changed` or `is_removed` holds for one of its files, and else reused
  // as it is.
  void CarryOver(const ManifestFile& manifest, bool merges, bool changed, const auto& is_removed) {
    std::vector<ManifestEntry> entries;
    carried_.push_back(store_.Files(manifest));
    for (const SharedFile& file : carried_.back()) {
      const bool deleted = is_removed(*file);
      entries.push_back({deleted ? EntryStatus::kDeleted : EntryStatus::kExisting, file.get()});
      if (deleted) Count(removed_, *file);
      changed |= deleted;
    }
    if (merges) {
      std::ranges::copy(entries, std::back_inserter(groups_[GroupOf(manifest)]));
      return;
    }
    if (changed) {
      AddManifest(base_.Spec(manifest.spec_id), entries);
    } else {
      manifests_.push_back(manifest);
    }
    carried_.pop_back();
  }

  std::string Operation(bool is_compaction) const {
    if (is_compaction) return "replace";
    const bool takes_rows_away = removed_.data_files + added_.delete_files > 0;
    if (!takes_rows_away) return "append";
    return added_.data_files > 0 ? "overwrite" : "delete";
  }

  json Summary(bool is_compaction) const {
    json summary = {{"operation", Operation(is_compaction)}, {"engine-name", "pg_firn"}};
    const Totals before = base_.current ? base_.current->totals : Totals{};
    const auto report = [&](const std::string& name, const std::string& removal, int64_t Totals::* member) {
      if (added_.*member != 0) summary["added-" + name] = std::to_string(added_.*member);
      if (removed_.*member != 0) summary[removal + "-" + name] = std::to_string(removed_.*member);
      summary["total-" + name] = std::to_string(CheckedSum(before.*member, added_.*member - removed_.*member));
    };
    report("records", "deleted", &Totals::records);
    report("data-files", "deleted", &Totals::data_files);
    report("files-size", "removed", &Totals::bytes);
    report("delete-files", "removed", &Totals::delete_files);
    report("position-deletes", "removed", &Totals::position_deletes);
    report("equality-deletes", "removed", &Totals::equality_deletes);
    return summary;
  }

  void AssignRowIds(json& entry) {
    const int64_t first = document_.at("next-row-id");
    int64_t next = first;
    for (ManifestFile& manifest : manifests_) {
      if (manifest.holds_deletes || manifest.first_row_id) continue;
      manifest.first_row_id = next;
      next = CheckedSum(next, CheckedSum(manifest.added.rows, manifest.existing.rows));
    }
    entry["first-row-id"] = first;
    entry["added-rows"] = next - first;
    document_["next-row-id"] = next;
  }

  void AddSnapshot(bool is_compaction) {
    const int64_t now = NextTimestamp(document_);
    json entry = {{"snapshot-id", snapshot_.id},
                  {"sequence-number", snapshot_.sequence},
                  {"timestamp-ms", now},
                  {"manifest-list", snapshot_.manifest_list},
                  {"summary", Summary(is_compaction)},
                  {"schema-id", base_.schema_id}};
    if (base_.current) entry["parent-snapshot-id"] = base_.current->id;
    if (base_.format_version >= 3) AssignRowIds(entry);
    files_.push_back({snapshot_.manifest_list, WriteManifestList(base_, snapshot_, manifests_)});

    document_["snapshots"].push_back(std::move(entry));
    document_["last-sequence-number"] = snapshot_.sequence;
    SetHead(document_, base_.branch, snapshot_.id, now);
  }

  MetadataStore& store_;
  const TableMetadata& base_;
  const FileNamer& namer_;
  json document_;  // Without the earlier snapshots, which saves copying them.
  Snapshot snapshot_;
  std::vector<ManifestFile> manifests_;
  std::map<Group, std::vector<ManifestEntry>> groups_;
  std::vector<std::vector<SharedFile>> carried_;  // Owns the files that the entries in `groups_` point to.
  std::vector<NewFile> files_;
  Totals added_;
  Totals removed_;
};

}  // namespace

PreparedSnapshot PrepareSnapshot(MetadataStore& store, const TableMetadata& base, FileChanges changes,
                                 const FileNamer& namer) {
  return SnapshotBuilder(store, base, namer).Build(std::move(changes));
}

void CheckNotInTable(MetadataStore& store, const TableMetadata& table, const std::vector<std::string>& paths) {
  KeySet known;
  for (const FileTask& task : PlanScan(store, table).tasks) known.insert(CanonicalUrl(task.file->path));
  for (const std::string& path : paths) {
    if (known.insert(path).second) continue;
    throw Error(sqlstate::kDuplicateObject, Quoted(path) + " is already in the table", {},
                "Give a pattern that matches new files only.");
  }
}

bool HasManifestsToMerge(MetadataStore& store, const TableMetadata& table, int least) {
  return !GroupsToMerge(*store.Manifests(table), least).empty();
}

}  // namespace firn::iceberg
