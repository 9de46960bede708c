#include "iceberg/scan_planning.h"

#include <algorithm>
#include <cmath>

namespace firn::iceberg {
namespace {

constexpr size_t kManifestsAtOnce = 16;
constexpr int64_t kFewFiles = 8;  // Up to this many, judging each file is as quick as judging their combined range.

bool SameValue(const Literal& a, const Literal& b) {
  const auto* x = std::get_if<double>(&a);
  const auto* y = std::get_if<double>(&b);
  if (x == nullptr || y == nullptr) return a == b;
  return (std::isnan(*x) && std::isnan(*y)) || (*x == *y && std::signbit(*x) == std::signbit(*y));
}

bool SamePartition(const DataFile& a, const DataFile& b) {
  return a.spec_id == b.spec_id && std::ranges::equal(a.partition, b.partition, SameValue);
}

}  // namespace

std::optional<std::string> ReferencedDataFile(const DataFile& deletes) {
  if (deletes.referenced_data_file) return deletes.referenced_data_file;
  const auto paths = deletes.metrics.find(kDeletedPathId);
  if (paths == deletes.metrics.end() || paths->second.lower != paths->second.upper) return std::nullopt;
  return paths->second.lower;
}

void DeleteIndex::Add(const SharedFile& deletes) {
  const auto target = deletes->content == Content::kPositionDeletes ? ReferencedDataFile(*deletes) : std::nullopt;
  if (target) {
    by_target_[*target].push_back(deletes);
  } else {
    others_.push_back(deletes);
  }
}

bool DeleteIndex::Applies(const DataFile& deletes, const DataFile& data) const {
  if (deletes.content == Content::kPositionDeletes) {
    return data.sequence <= deletes.sequence && SamePartition(deletes, data);
  }
  const bool is_global = deletes.partition.empty() || table_.Spec(deletes.spec_id).IsUnpartitioned();
  return data.sequence < deletes.sequence && (is_global || SamePartition(deletes, data)) &&
         std::ranges::all_of(
             deletes.equality_ids,
             [&](FieldId id) { return MayShareValues(deletes, data, table_.FieldInAnySchema(id)); });
}

std::vector<SharedFile> DeleteIndex::For(const DataFile& data) const {
  std::vector<SharedFile> found;
  if (const auto aimed = by_target_.find(data.path); aimed != by_target_.end()) {
    std::ranges::copy_if(aimed->second, std::back_inserter(found),
                         [&](const SharedFile& deletes) { return data.sequence <= deletes->sequence; });
  }
  std::ranges::copy_if(others_, std::back_inserter(found),
                       [&](const SharedFile& deletes) { return Applies(*deletes, data); });
  // A deletion vector holds all earlier position deletes of its file.
  if (std::ranges::any_of(found, &DataFile::IsDeletionVector)) {
    std::erase_if(found, [](const SharedFile& deletes) {
      return deletes->content == Content::kPositionDeletes && !deletes->IsDeletionVector();
    });
  }
  return found;
}

ScanPlan PlanScan(MetadataStore& store, const TableState& table, const Pruner& pruner) {
  ScanPlan plan;
  DeleteIndex index(table);
  const auto manifests = store.Manifests(table);
  // Manifests are pruned in two passes. The first reads nothing: it uses partition summaries and cached column ranges.
  // The second, with `may_read`, computes the ranges that were not cached.
  const auto skips = [&](const ManifestFile& manifest, bool may_read) {
    const int64_t data_files = manifest.holds_deletes ? 0 : manifest.added.files + manifest.existing.files;
    const auto range_of = [&](const Field& field) { return store.ValueRangeOf(manifest, field, may_read); };
    const bool is_pruned = (!may_read && pruner.Judge(manifest, table.Spec(manifest.spec_id)) == Match::kNone) ||
                           (data_files > kFewFiles && pruner.Judge(range_of) == Match::kNone);
    plan.files_skipped += is_pruned ? data_files : 0;
    return is_pruned;
  };
  std::vector<const ManifestFile*> wanted;
  for (const ManifestFile& manifest : *manifests) {
    if (manifest.HasLiveFiles() && !skips(manifest, /*may_read=*/false)) wanted.push_back(&manifest);
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (i % kManifestsAtOnce == 0)
      store.Preload(std::span(wanted).subspan(i, std::min(kManifestsAtOnce, wanted.size() - i)));
    const ManifestFile& manifest = *wanted[i];
    if (skips(manifest, /*may_read=*/true)) continue;
    const PartitionSpec& spec = table.Spec(manifest.spec_id);
    for (SharedFile& file : store.Files(manifest)) {
      if (manifest.holds_deletes) {
        index.Add(file);
      } else if (const Match match = pruner.Judge(*file, &spec); match != Match::kNone) {
        plan.tasks.push_back({std::move(file), {}, match == Match::kAll});
      } else {
        ++plan.files_skipped;
      }
    }
  }
  for (FileTask& task : plan.tasks) task.deletes = index.For(*task.file);
  return plan;
}

ScanPlan PlanScan(MetadataStore& store, const TableState& table) {
  const Predicate everything;
  return PlanScan(store, table, Pruner(table.schema, everything));
}

std::vector<std::string> DeleteKeys(const FileTask& task) {
  std::vector<std::string> keys;
  keys.reserve(task.deletes.size());
  for (const SharedFile& deletes : task.deletes) keys.push_back(deletes->Key());
  std::ranges::sort(keys);
  return keys;
}

}  // namespace firn::iceberg
