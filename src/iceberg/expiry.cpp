#include "iceberg/expiry.h"

#include <algorithm>

#include "common/error.h"
#include "common/json.h"
#include "common/numbers.h"
#include "common/text.h"
#include "common/url.h"
#include "iceberg/ancestry.h"
#include "iceberg/metadata_lists.h"
#include "iceberg/values/table_design.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

bool IsExpired(const TableMetadata& table, const std::string& name, const Ref& ref, const ExpiryRule& rule) {
  const auto snapshot = table.FindSnapshot(ref.snapshot_id);
  return name != kMainBranch && ref.max_ref_age_ms && snapshot &&
         Int128{rule.now_ms} - snapshot->timestamp_ms > *ref.max_ref_age_ms;
}

bool IsYoung(int64_t timestamp_ms, int64_t max_age_ms, const ExpiryRule& rule) {
  return max_age_ms > 0 && Int128{rule.now_ms} - timestamp_ms <= max_age_ms;
}

void KeepBranch(const TableMetadata& table, const Ref& branch, const ExpiryRule& rule, std::set<int64_t>& kept) {
  const std::vector<Snapshot> line = table.Ancestry(table.FindSnapshot(branch.snapshot_id));
  const int64_t least = branch.min_snapshots.value_or(table.NumberProperty(kMinSnapshotsProperty, 1));
  // If the branch descends from main's current snapshot, everything in between is kept.
  const auto fork = std::ranges::find(line, table.current.value_or(Snapshot{}).id, &Snapshot::id);
  const int64_t to_fork = fork == line.end() ? 0 : fork - line.begin();
  for (int64_t i = 0; i < std::ssize(line); ++i) {
    if (i < std::max(least, to_fork) || IsYoung(line[i].timestamp_ms, branch.max_snapshot_age_ms.value_or(0), rule))
      kept.insert(line[i].id);
  }
}

}  // namespace

bool MayDeleteFiles(const TableMetadata& table) {
  return AsciiLower(table.Property(kGcEnabledProperty, "true")) == "true";
}

std::set<int64_t> ExpiredSnapshots(const TableMetadata& table, const ExpiryRule& rule) {
  std::set<int64_t> kept;
  for (const auto& [name, ref] : table.Refs()) {
    if (IsExpired(table, name, ref, rule)) continue;
    kept.insert(ref.snapshot_id);
    if (ref.is_branch && !rule.keeps_only_refs) KeepBranch(table, ref, rule, kept);
  }
  const json log = table.document->value("snapshot-log", json::array());
  for (size_t i = 1; rule.ages_from_replacement && i < log.size(); ++i) {
    if (IsYoung(log[i].at("timestamp-ms"), rule.max_age_ms, rule))
      kept.insert(log[i - 1].at("snapshot-id").get<int64_t>());
  }
  std::set<int64_t> expired;
  for (const Snapshot& snapshot : table.Snapshots()) {
    if (!kept.contains(snapshot.id) && !IsYoung(snapshot.timestamp_ms, rule.max_age_ms, rule))
      expired.insert(snapshot.id);
  }
  return expired;
}

std::optional<TableMetadata> Expire(const TableMetadata& table, const std::set<int64_t>& snapshots,
                                    const ExpiryRule& rule, const FileNamer& namer) {
  int64_t history_start_ms = INT64_MAX;
  for (const Snapshot& snapshot : UnnamedSnapshots(table)) {
    if (!snapshots.contains(snapshot.id)) history_start_ms = std::min(history_start_ms, snapshot.timestamp_ms);
  }
  const auto is_old = [&](const json& entry) {
    return entry.at("timestamp-ms") < history_start_ms && !IsYoung(entry.at("timestamp-ms"), rule.max_age_ms, rule);
  };
  json document = *table.document;
  if (snapshots.empty() && std::ranges::none_of(document["metadata-log"], is_old)) return std::nullopt;

  for (const auto& [name, ref] : table.Refs()) {
    if (snapshots.contains(ref.snapshot_id)) document["refs"].erase(name);
  }
  EraseSnapshots(document, snapshots);
  PreserveAncestry(table, document);
  const TableMetadata next = NextVersion(&table, std::move(document), namer);
  document = *next.document;
  TrimLog(document["metadata-log"], is_old);
  return TableMetadata::Parse(next.path, std::move(document));
}

std::set<std::string> ReachableFiles(MetadataStore& store, const TableMetadata& table, bool is_lenient) {
  std::set<std::string> files = {CanonicalUrl(table.path)};
  const auto add_listed = [&](const char* list, const char* key) {
    for (const json& entry : table.document->value(list, json::array()))
      files.insert(CanonicalUrl(entry.at(key).get<std::string>()));
  };
  add_listed("metadata-log", "metadata-file");
  for (const char* list : kStatisticsLists) add_listed(list, "statistics-path");

  const auto attempt = [&](const auto& read) {
    try {
      read();
    } catch (const Error& error) {
      if (!is_lenient || (error.code != sqlstate::kUndefinedFile && error.code != sqlstate::kDataCorrupted)) throw;
    }
  };
  const auto add_manifest = [&](const ManifestFile& manifest) {
    if (!files.insert(CanonicalUrl(manifest.path)).second) return;
    for (const SharedFile& file : store.Files(manifest)) files.insert(CanonicalUrl(file->path));
  };
  TableMetadata version = table;
  for (const Snapshot& snapshot : table.Snapshots()) {
    files.insert(CanonicalUrl(snapshot.manifest_list));
    version.current = snapshot;
    attempt([&] {
      const auto manifests = store.Manifests(version);
      for (const ManifestFile& manifest : *manifests) attempt([&] { add_manifest(manifest); });
    });
  }
  return files;
}

}  // namespace firn::iceberg
