#include "postgres/table/versions.h"

#include "common/text.h"
#include "iceberg/values/version_address.h"
#include "postgres/table/remote_table.h"

namespace firn {

std::optional<MetadataPointer> VisiblePointer(const TableLayout& layout, Snapshot snapshot) {
  std::optional<MetadataPointer> pointer = FindPointer(layout.relid, snapshot);
  if (pointer && pointer->metadata_location.empty()) return RemotePointer(layout.relid);
  if (!pointer || pointer->metadata_location.starts_with(layout.definition.folder)) return pointer;
  throw Error(sqlstate::kSerializationFailure, "could not serialize access due to a concurrent rewrite",
              "Iceberg table " + TableName(layout.relid) + " has been given new files since the snapshot was taken.",
              "Retry the transaction.");
}

bool SeesNewestPointer(Oid relid, Snapshot snapshot) {
  SnapshotData with_own_changes = *snapshot;
  with_own_changes.curcid = InvalidCommandId;
  const std::optional<MetadataPointer> seen = FindPointer(relid, &with_own_changes);
  return seen && seen->metadata_location == NewestPointer(relid).metadata_location;
}

std::string OnBranch(const std::string& location, const std::string& branch) {
  return location.empty() || branch.empty()
             ? location
             : location + iceberg::VersionAddress::Suffix(iceberg::VersionAddress::kBranch, branch);
}

std::string VisibleLocation(const TableLayout& layout, Snapshot snapshot) {
  return VisiblePointer(layout, snapshot).value_or(MetadataPointer{}).metadata_location;
}

}  // namespace firn
