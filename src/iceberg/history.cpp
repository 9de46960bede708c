#include "iceberg/history.h"

#include <algorithm>
#include <format>

#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "iceberg/ancestry.h"
#include "iceberg/values/schema_json.h"
#include "iceberg/values/table_design.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

constexpr size_t kMaxRefNameBytes = 255;

std::optional<Snapshot> Oldest(const TableMetadata& table) {
  const std::vector<Snapshot> all = table.Snapshots();
  return all.empty() ? std::nullopt : std::optional(std::ranges::min(all, {}, &Snapshot::sequence));
}

[[noreturn]] void RefuseMissing(const TableMetadata& table, const std::string& wanted) {
  const std::optional<Snapshot> oldest = Oldest(table);
  throw Error(
      sqlstate::kInvalidParameterValue,
      std::format("the table has no snapshot {}; {}", wanted,
                  oldest ? std::format("the oldest one left is {}, of {}", oldest->id, TimeText(oldest->timestamp_ms))
                         : "it has none at all"),
      table.current ? "Snapshots expire after max_snapshot_age, unless a tag or a branch points at them." : "",
      "firn.snapshots(table) lists them.");
}

Snapshot SnapshotWithId(const TableMetadata& table, int64_t id) {
  if (auto snapshot = table.FindSnapshot(id)) return *std::move(snapshot);
  RefuseMissing(table, std::to_string(id));
}

Snapshot SnapshotAtTime(const TableMetadata& table, int64_t timestamp_ms) {
  if (const auto id = CurrentAt(table, timestamp_ms)) return SnapshotWithId(table, *id);
  RefuseMissing(table, "for " + TimeText(timestamp_ms));
}

// The id of a snapshot that a ref is about to point at. Throws Error if its rows do not fit a later ALTER TABLE (see
// UnfilledProperty). A snapshot that has a ref already is safe, because ALTER TABLE checks those.
int64_t CheckedRefTarget(const TableMetadata& table, const std::optional<Snapshot>& snapshot) {
  if (!snapshot) throw InternalError("a ref needs a snapshot");
  const auto points_at_it = [&](const auto& ref) { return ref.second.snapshot_id == snapshot->id; };
  if (!MayHaveRows(*snapshot) || std::ranges::any_of(table.Refs(), points_at_it)) return snapshot->id;
  for (const Field& column : table.schema) {
    if (snapshot->sequence > table.NumberProperty(UnfilledProperty(column.id), -1)) continue;
    throw Error(sqlstate::kNotInPrerequisiteState,
                std::format("the rows of snapshot {} have no value for column {}", snapshot->id, Quoted(column.name)),
                "The column was added or changed while the table was empty, in a way that existing rows do not allow.",
                "Drop the column first, or copy the rows from firn.as_of with INSERT ... SELECT.");
  }
  return snapshot->id;
}

// Without `is_branch`, either a branch or a tag will do.
Ref RefNamed(const TableMetadata& table, const std::string& name, std::optional<bool> is_branch) {
  const auto refs = table.Refs();
  const auto found = refs.find(name);
  if (found != refs.end() && (!is_branch.has_value() || found->second.is_branch == *is_branch)) return found->second;
  std::string wanted = "branch or tag";
  if (is_branch.has_value()) wanted = *is_branch ? "branch" : "tag";
  throw Error(sqlstate::kUndefinedObject, std::format("the table has no {} {}", wanted, Quoted(name)), {},
              "firn.refs(table) lists them.");
}

}  // namespace

std::string TimeText(int64_t timestamp_ms) {
  return LiteralToJson({Kind::kTimestampTz}, std::clamp(timestamp_ms, INT64_MIN / 1000, INT64_MAX / 1000) * 1000);
}

bool MayHaveRows(const Snapshot& snapshot) { return snapshot.totals.records > 0; }

TableMetadata Select(const TableMetadata& table, const VersionAddress& address) {
  if (address.kind == VersionAddress::kSnapshot) return table.At(SnapshotWithId(table, std::stoll(address.value)));
  if (address.kind == VersionAddress::kTime) return table.At(SnapshotAtTime(table, std::stoll(address.value)));
  if (address.value == kMainBranch) return table;
  if (address.kind == VersionAddress::kRef)
    return table.At(table.FindSnapshot(RefNamed(table, address.value, {}).snapshot_id));
  const auto refs = table.Refs();
  TableMetadata selected =
      refs.contains(address.value) ? table.At(table.FindSnapshot(refs.at(address.value).snapshot_id)) : table;
  selected.branch = address.value;
  return selected;
}

void SetHead(json& document, const std::string& branch, int64_t snapshot_id, int64_t now) {
  json& refs = document["refs"];
  if (branch != kMainBranch && (!refs.contains(branch) || refs[branch].at("type") != "branch")) {
    throw Error(sqlstate::kUndefinedObject,
                "branch " + Quoted(branch) + " was dropped while this transaction wrote to it");
  }
  refs[branch].update({{"snapshot-id", snapshot_id}, {"type", "branch"}}, /*merge_objects=*/true);
  document["last-updated-ms"] = now;
  if (branch != kMainBranch) return;
  document["current-snapshot-id"] = snapshot_id;
  document["snapshot-log"].push_back({{"timestamp-ms", now}, {"snapshot-id", snapshot_id}});
}

json CreateRef(const TableMetadata& table, const std::string& name, bool is_branch) {
  if (name.empty() || name.size() > kMaxRefNameBytes) {
    throw Error(sqlstate::kInvalidParameterValue, "invalid name for a branch or tag", {},
                "Give one of 1 to 255 bytes.");
  }
  if (table.Refs().contains(name)) {
    throw Error(sqlstate::kDuplicateObject, "the table already has a branch or tag " + Quoted(name), {},
                "Drop it, or choose another name.");
  }
  json document = *table.document;
  document["refs"][name] = {{"snapshot-id", CheckedRefTarget(table, table.current)},
                            {"type", is_branch ? "branch" : "tag"}};
  if (is_branch) document["properties"][BranchIdProperty(name)] = RandomUuid();
  return document;
}

json DropRef(const TableMetadata& table, const std::string& name, bool is_branch) {
  if (name == kMainBranch)
    throw Error(sqlstate::kInvalidParameterValue, "cannot drop the branch main", {}, "TRUNCATE empties it.");
  RefNamed(table, name, is_branch);  // Throws if there is none.
  json document = *table.document;
  document["refs"].erase(name);
  if (document.contains("properties")) document["properties"].erase(BranchIdProperty(name));
  return document;
}

json MoveBranch(const TableMetadata& table, const std::string& branch, int64_t snapshot_id) {
  json document = *table.document;
  SetHead(document, branch, CheckedRefTarget(table, SnapshotWithId(table, snapshot_id)), NextTimestamp(document));
  return document;
}

json FastForward(const TableMetadata& table, const std::string& branch, const std::string& to) {
  const int64_t target = RefNamed(table, to, {}).snapshot_id;
  const bool is_new = branch == kMainBranch && !table.current;
  if (!is_new && !DescendsFrom(table, target, RefNamed(table, branch, true).snapshot_id)) {
    throw Error(
        sqlstate::kNotInPrerequisiteState, std::format("cannot fast-forward {} to {}", Quoted(branch), Quoted(to)),
        Quoted(branch) + " has moved on since they parted.", "Make a new branch, and repeat the changes on it.");
  }
  return MoveBranch(table, branch, target);
}

std::optional<std::string> FindUnpublishedBranch(const TableMetadata& table) {
  for (const auto& [name, ref] : table.Refs()) {
    if (name == kMainBranch || !ref.is_branch) continue;
    if (!table.current || DescendsFrom(table, ref.snapshot_id, table.current->id)) return name;
  }
  return std::nullopt;
}

}  // namespace firn::iceberg
