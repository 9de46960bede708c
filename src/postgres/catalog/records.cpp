#include "postgres/catalog/records.h"

#include <algorithm>

#include <map>
#include <utility>
#include "iceberg/values/schema_json.h"
#include "iceberg/values/version_address.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/catalog/deletion_queue.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/owner.h"
#include "postgres/catalog/policy_records.h"
#include "postgres/catalog/row_marks.h"

namespace firn {
namespace {

constexpr char kDefinitions[] = "table_definitions";
constexpr char kPointers[] = "table_pointers";
constexpr char kMaintenance[] = "table_maintenance";
constexpr char kBounds[] = "table_bounds";
constexpr char kStagedMoves[] = "staged_moves";

using Row = CatalogTable::Row;

// A small statement reads its table's pointer several times, and each transaction its schema.
constexpr size_t kMostCachedTables = 256;
std::map<Oid, std::pair<CatalogTable::RowVersion, MetadataPointer>> last_pointers;
std::map<std::string, iceberg::Schema> parsed_schemas;

std::set<Oid> moved_pointers;

const iceberg::Schema& ParsedSchema(const std::string& text) {
  if (const auto known = parsed_schemas.find(text); known != parsed_schemas.end()) return known->second;
  if (parsed_schemas.size() >= kMostCachedTables) parsed_schemas.clear();
  return parsed_schemas[text] = iceberg::SchemaFromText(text);
}

Row ToRow(Oid relid, const Definition& definition) {
  return {
      int64_t{relid},    definition.uuid, definition.folder, definition.owner, iceberg::SchemaToText(definition.schema),
      definition.attnums};
}

MetadataPointer Required(Oid relid, std::optional<MetadataPointer> pointer) {
  if (!pointer) throw InternalError(std::format("pg_firn has no pointer for relation {}", relid));
  return pointer->metadata_location.empty() ? ask_remote_catalog(relid) : *std::move(pointer);
}

}  // namespace

std::optional<Definition> FindDefinition(Oid relid) {
  const auto row = CatalogTable(kDefinitions, AccessShareLock).Find(relid, nullptr);
  if (!row) return std::nullopt;
  return Definition{TextAt(*row, 1), TextAt(*row, 2), TextAt(*row, 3), ParsedSchema(TextAt(*row, 4)),
                    std::get<std::vector<int16_t>>(row->at(5))};
}

void ReplaceDefinition(Oid relid, const Definition& definition) {
  CatalogTable(kDefinitions, RowExclusiveLock).Replace(relid, ToRow(relid, definition));
}

void SetOwner(Oid relid, const std::string& owner) {
  Definition definition = FindDefinition(relid).value();
  definition.owner = owner;
  ReplaceDefinition(relid, definition);
}

std::optional<MetadataPointer> FindPointer(Oid relid, Snapshot snapshot) {
  const CatalogTable pointers(kPointers, AccessShareLock);
  const auto known = last_pointers.find(relid);
  if (known != last_pointers.end() && snapshot != nullptr && pointers.Shows(known->second.first, snapshot))
    return known->second.second;
  CatalogTable::RowVersion version;
  const auto row = pointers.Find(relid, snapshot, &version);
  if (!row) return std::nullopt;
  MetadataPointer pointer{TextAt(*row, 1), NumberAt(*row, 3), NumberAt(*row, 4), NumberAt(*row, 5), NumberAt(*row, 6)};
  if (last_pointers.size() >= kMostCachedTables) last_pointers.clear();
  last_pointers[relid] = {version, pointer};
  return pointer;
}

MetadataPointer NewestPointer(Oid relid) {
  // A read with an MVCC snapshot takes a predicate lock, which would make serializable inserts conflict with each
  // other. SnapshotSelf takes none, but can miss both versions of a row whose update commits during the scan.
  std::optional<MetadataPointer> pointer = FindPointer(relid, SnapshotSelf);
  return Required(relid, pointer ? std::move(pointer) : FindPointer(relid, nullptr));
}

int64_t RecentRowCount(Oid relid) {
  const auto known = last_pointers.find(relid);
  return known != last_pointers.end() ? known->second.second.rows : NewestPointer(relid).rows;
}

std::optional<std::string> NewestLocation(Oid relid, bool is_previous) {
  Pg(InvalidateCatalogSnapshot);
  const auto row = CatalogTable(kPointers, AccessShareLock).Find(relid, nullptr);
  const auto* location = row ? std::get_if<std::string>(&row->at(is_previous ? 2 : 1)) : nullptr;
  return location != nullptr ? std::optional(*location) : std::nullopt;
}

MetadataPointer LockPointer(Oid relid) {
  LockForCommit(relid);
  return NewestPointer(relid);
}

void MovePointer(Oid relid, const MetadataPointer& locked, const protocol::TableVersion& version, bool removed_rows) {
  CatalogTable pointers(kPointers, RowExclusiveLock);
  // No other transaction has seen a draft, so the previous version stays the one before it.
  const CatalogTable::Cell previous = iceberg::IsDraft(locked.metadata_location)
                                          ? pointers.Find(relid, SnapshotSelf).value().at(2)
                                          : CatalogTable::Cell(locked.metadata_location);
  pointers.Replace(
      relid, {int64_t{relid}, version.metadata_location, previous, version.rows, version.bytes,
              locked.removals + (removed_rows ? 1 : 0), locked.outside_commits + (version.adds_outside_files ? 1 : 0)});
  if (!version.unlogged_files.empty())
    QueueFiles(FindDefinition(relid).value().uuid, version.unlogged_files, /*skips_queued=*/false);
  // Other engines act on a pointer as soon as they see it, so a crash must not take it back.
  ForceSyncCommit();
  moved_pointers.insert(relid);
}

void ClearRemotePointer(Oid relid, int64_t rows, int64_t bytes) {
  CatalogTable(kPointers, RowExclusiveLock)
      .Replace(relid, {int64_t{relid}, std::string(), std::monostate{}, rows, bytes, int64_t{0}, int64_t{0}});
}

std::optional<protocol::StagedRows> FindStagedMove(Oid relid) {
  Pg(InvalidateCatalogSnapshot);
  const auto row = CatalogTable(kStagedMoves, AccessShareLock).Find(relid, nullptr);
  return row ? std::optional(protocol::StagedRows{TextAt(*row, 1), NumberAt(*row, 2)}) : std::nullopt;
}

void RecordStagedMove(Oid relid, const protocol::StagedRows& rows) {
  CatalogTable moves(kStagedMoves, RowExclusiveLock);
  moves.Delete(relid);
  moves.Insert({int64_t{relid}, rows.branch, rows.snapshot_id});
  ForceSyncCommit();  // The rows will be published on the strength of it.
}

std::set<Oid> TakeMovedPointers() { return std::exchange(moved_pointers, {}); }

std::string FindStoredBounds(Oid relid, const std::string& metadata_location) {
  const auto row = CatalogTable(kBounds, AccessShareLock).Find(relid, nullptr);
  return row && TextAt(*row, 1) == metadata_location ? TextAt(*row, 2) : "";
}

void ReplaceStoredBounds(Oid relid, const std::string& metadata_location, const std::string& bounds) {
  CatalogTable table(kBounds, RowExclusiveLock);
  if (!table.exists()) return;  // Until the extension has been updated to 0.3.
  const Row row = {int64_t{relid}, metadata_location, bounds};
  table.Find(relid, SnapshotSelf) ? table.Replace(relid, row) : table.Insert(row);
}

std::vector<Oid> AllIcebergTables() {
  std::vector<Oid> tables;
  CatalogTable(kPointers, AccessShareLock).Scan({}, [&](const Row& row, HeapTuple) {
    tables.push_back(static_cast<Oid>(NumberAt(row, 0)));
    return true;
  });
  std::ranges::sort(tables);
  return tables;
}

MaintenanceRecord FindMaintenance(Oid relid) {
  const auto row = CatalogTable(kMaintenance, AccessShareLock).Find(relid, nullptr);
  if (!row) return {};
  const auto time = [&](size_t i) {
    return std::holds_alternative<std::monostate>(row->at(i)) ? 0 : NumberAt(*row, i);
  };
  return {TextAt(*row, 1), time(2), time(3), time(4), TextAt(*row, 5)};
}

void RecordMaintenance(Oid relid, const MaintenanceRecord& record) {
  const auto time = [](int64_t value) { return value == 0 ? CatalogTable::Cell() : value; };
  const Row row = {int64_t{relid},        record.tidy_location,   time(record.finished_at),
                   time(record.swept_at), time(record.failed_at), record.error};
  CatalogTable table(kMaintenance, RowExclusiveLock);
  if (table.Find(relid, nullptr)) {
    table.Replace(relid, row);
  } else {
    table.Insert(row);
  }
}

void RegisterTable(Oid relid, const Definition& definition, const protocol::TableVersion& version) {
  CatalogTable(kDefinitions, RowExclusiveLock).Insert(ToRow(relid, definition));
  CatalogTable(kPointers, RowExclusiveLock)
      .Insert({int64_t{relid}, version.metadata_location, std::monostate{}, version.rows, version.bytes, int64_t{0},
               int64_t{version.adds_outside_files ? 1 : 0}});
  moved_pointers.insert(relid);
}

void UnregisterTable(Oid relid) {
  // DROP EXTENSION CASCADE may have dropped any of our tables already.
  const auto definition = FindDefinition(relid);
  const auto pointer = FindPointer(relid, SnapshotSelf);
  if (!definition || !pointer) return;
  if (definition->owner != kCatalogsOwn)
    QueueDroppedTable({definition->uuid, definition->folder, definition->owner, pointer->metadata_location});
  CatalogTable(kStagedMoves, RowExclusiveLock).Delete(relid);
  RowMarks(relid, RowExclusiveLock).RemoveAll();
  CatalogTable(kMaintenance, RowExclusiveLock).Delete(relid);
  CatalogTable(kBounds, RowExclusiveLock).Delete(relid);
  RemovePolicy(relid);  // If it was tiered in place.
  CatalogTable(kDefinitions, RowExclusiveLock).Delete(relid);
  CatalogTable(kPointers, RowExclusiveLock).Delete(relid);
}

}  // namespace firn
