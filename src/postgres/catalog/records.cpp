#include "postgres/catalog/records.h"

#include "iceberg/values/schema_json.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/transaction/locks.h"

namespace firn {
namespace {

constexpr char kDefinitions[] = "table_definitions";
constexpr char kPointers[] = "table_pointers";
constexpr char kDropped[] = "dropped_tables";

using Row = CatalogTable::Row;

const std::string& Text(const Row& row, size_t column) { return std::get<std::string>(row.at(column)); }
int64_t Number(const Row& row, size_t column) { return std::get<int64_t>(row.at(column)); }

Row ToRow(Oid relid, const Definition& definition) {
  return {
      int64_t{relid},    definition.uuid, definition.folder, definition.owner, iceberg::SchemaToText(definition.schema),
      definition.attnums};
}

Pointer Required(Oid relid, std::optional<Pointer> pointer) {
  if (!pointer) throw InternalError(std::format("pg_firn has no pointer for relation {}", relid));
  return *std::move(pointer);
}

}  // namespace

std::optional<Definition> FindDefinition(Oid relid) {
  const auto row = CatalogTable(kDefinitions, AccessShareLock).Find(relid, nullptr);
  if (!row) return std::nullopt;
  return Definition{Text(*row, 1), Text(*row, 2), Text(*row, 3), iceberg::SchemaFromText(Text(*row, 4)),
                    std::get<std::vector<int16_t>>(row->at(5))};
}

void ReplaceDefinition(Oid relid, const Definition& definition) {
  CatalogTable(kDefinitions, RowExclusiveLock).Replace(relid, ToRow(relid, definition));
}

std::optional<Pointer> FindPointer(Oid relid, Snapshot snapshot) {
  const auto row = CatalogTable(kPointers, AccessShareLock).Find(relid, snapshot);
  if (!row) return std::nullopt;
  return Pointer{Text(*row, 1), Number(*row, 3), Number(*row, 4), Number(*row, 5)};
}

Pointer NewestPointer(Oid relid) {
  // Unlike a snapshot, this takes no predicate lock, so serializable inserts do not conflict with each other.
  // It can miss a row that is being replaced.
  std::optional<Pointer> pointer = FindPointer(relid, SnapshotSelf);
  return Required(relid, pointer ? std::move(pointer) : FindPointer(relid, nullptr));
}

Pointer LockPointer(Oid relid) {
  LockForCommit(relid);
  return NewestPointer(relid);
}

void MovePointer(Oid relid, const Pointer& locked, const protocol::TableVersion& version, bool removed_rows) {
  CatalogTable(kPointers, RowExclusiveLock)
      .Replace(relid, {int64_t{relid}, version.metadata_location, locked.metadata_location, version.rows, version.bytes,
                       locked.removals + (removed_rows ? 1 : 0)});
  // Other engines act on a pointer as soon as they see it, so a crash must not take it back.
  ForceSyncCommit();
}

void RegisterTable(Oid relid, const Definition& definition, const protocol::TableVersion& version) {
  CatalogTable(kDefinitions, RowExclusiveLock).Insert(ToRow(relid, definition));
  CatalogTable(kPointers, RowExclusiveLock)
      .Insert({int64_t{relid}, version.metadata_location, std::monostate{}, version.rows, version.bytes, int64_t{0}});
}

void UnregisterTable(Oid relid) {
  // DROP EXTENSION CASCADE may have dropped any of our tables already.
  const auto definition = FindDefinition(relid);
  const auto pointer = FindPointer(relid, SnapshotSelf);
  CatalogTable dropped(kDropped, RowExclusiveLock);
  if (!definition || !pointer || !dropped.exists()) return;
  dropped.Insert({definition->uuid, definition->folder, definition->owner, pointer->metadata_location,
                  int64_t{GetCurrentTimestamp()}});
  CatalogTable(kDefinitions, RowExclusiveLock).Delete(relid);
  CatalogTable(kPointers, RowExclusiveLock).Delete(relid);
}

}  // namespace firn
