#include "postgres/ddl/sync.h"

#include <map>
#include <set>

#include "common/text.h"
#include "iceberg/values/table_design.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/buffer/buffer_use.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/ddl/design.h"
#include "postgres/ddl/existing_table.h"
#include "postgres/ddl/indexes.h"
#include "postgres/ddl/remote_tables.h"
#include "postgres/ddl/unfilled.h"
#include "postgres/pg/pg_class.h"
#include "postgres/replication/publications.h"
#include "postgres/replication/subscriptions.h"
#include "postgres/settings/settings.h"
#include "postgres/table/dependents.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/refs.h"
#include "postgres/transaction/early_versions.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// What DDL has changed, and Iceberg's metadata has yet to follow. It belongs to the transaction and not to a statement,
// since some of it waits for the commit. The maps say whether a table's properties changed too.
struct Unsynced {
  std::map<Oid, bool> tables;
  std::map<Oid, bool> deferred;  // To the commit.
  std::set<Oid> row_types;
  std::set<Oid> with_new_index;
};

Unsynced unsynced;

void CheckSupported(Relation relation) {
  if (relation->rd_rel->relpersistence == RELPERSISTENCE_PERMANENT) return;
  throw Error(sqlstate::kFeatureNotSupported, "an Iceberg table cannot be temporary or unlogged", {},
              "Use an ordinary Iceberg table, or USING heap.");
}

std::string LocationPrefix(const TableLayout& layout) {
  std::string prefix = layout.options.location ? *layout.options.location : DefaultLocationPrefix();
  if (!prefix.empty()) return prefix;
  throw Error(
      sqlstate::kNotInPrerequisiteState, "no location is set for Iceberg table " + TableName(layout.relid), {},
      "Set firn.default_location_prefix to a folder or an s3:// URL, or give the table WITH (location = '...').");
}

void Create(Relation relation, const OptionList& options) {
  CheckSupported(relation);
  CheckPublicationsAtCommit();
  CheckSubscriptionsOf(RelationGetRelid(relation));
  LockStoredTypes(RelationGetDescr(relation));
  const auto layout = DeriveLayout(relation, RelationGetDescr(relation), options);
  if (const auto* existing = FindExistingTable(RelationGetNamespace(relation), RelationGetRelationName(relation)))
    return RegisterExistingTable(relation, *layout, *existing);
  if (layout->options.is_remote()) return RegisterExistingTable(relation, *layout, CreateInCatalog(relation, *layout));
  protocol::CreateTableRequest request = NewTableRequestFor(relation, *layout);
  request.design = DesignOf(relation, *layout);
  const protocol::TableVersion version = AskEngine(request, FileTag());
  DiscardOnAbort(version.new_files);
  RegisterTable(layout->relid,
                {request.uuid, version.folder, OwnerId(), request.design.schema, layout->definition.attnums}, version);
}

// Format version 2 does not define initial-default, so it is written there only if existing rows need it. Rows of an
// earlier snapshot count, since a rollback to that snapshot can bring them back.
bool PublishesInitialDefaults(const TableLayout& layout, const Definition& stored, bool had_rows) {
  if (layout.has_lineage()) return true;
  if (!had_rows && !FindRefWithRows(layout, /*with_main=*/true)) return false;
  for (const iceberg::Field& field : layout.schema()) {
    if (iceberg::IsNull(field.initial_default) || iceberg::FindField(stored.schema, field.id) != nullptr) continue;
    Notice("existing rows get the default of column " + Quoted(field.name) + " through Iceberg's initial-default",
           "This concerns only other engines. Format version 2 does not define it. Current Spark and pyiceberg read "
           "it, but older readers return NULL, and Iceberg's Java library will refuse schema changes of its own. "
           "format_version = 3 has neither problem.");
  }
  return true;
}

void Evolve(Relation relation, const Definition& stored, bool properties_changed) {
  CheckSupported(relation);
  LockStoredTypes(RelationGetDescr(relation));
  const Oid relid = RelationGetRelid(relation);
  const auto layout = DeriveCheckedLayout(relation, RelationGetDescr(relation));
  FollowRenamedColumns(*layout, stored.schema);
  iceberg::TableDesign design = DesignOf(relation, *layout);
  layout->definition.schema = design.schema;
  const std::vector<iceberg::FieldId> unfilled = FindUnfilledColumns(relation, *layout, stored);
  if (layout->definition == stored && !properties_changed && unfilled.empty()) return;
  const bool is_remote = layout->options.is_remote();
  if (is_remote && !PrepareRemoteDesign(*layout, stored, design)) return;
  CheckSubscriptionsOf(relid);
  // The files may have NULL there, in rows that only the write buffer has deleted.
  const auto becomes_required = [&](const iceberg::Field& field) {
    const iceberg::Field* before = iceberg::FindField(stored.schema, field.id);
    return field.required && before != nullptr && !before->required;
  };
  if (layout->options.write_buffer && std::ranges::any_of(layout->schema(), becomes_required)) FlushAtCommit(*layout);

  const MetadataPointer pointer = LockPointer(relid);
  const std::optional<int64_t> last_with_rows = LastSequenceWithRows(pointer.metadata_location);
  design.publish_initial_defaults = PublishesInitialDefaults(*layout, stored, last_with_rows.has_value());
  for (const iceberg::FieldId id : unfilled) {
    if (last_with_rows) design.properties[iceberg::UnfilledProperty(id)] = std::to_string(*last_with_rows);
  }
  const protocol::TableVersion version = AskEngine(
      protocol::AlterTableRequest{pointer.metadata_location, std::move(design), HasAdoptedFiles(relid)}, FileTag());
  DiscardOnAbort(version.new_files);
  MovePointer(relid, pointer, version, /*removed_rows=*/false);
  if (is_remote) {
    DiscardAtEnd(version.new_files);  // The catalog writes its own.
  } else {
    NoteEarlyVersion(relid, version.metadata_location);
  }
  ReplaceDefinition(relid, layout->definition);
  Pg(CacheInvalidateRelcacheByRelid, relid);  // Plans hold the layout's names and types.
  Pg(CommandCounterIncrement);
}

void Sync(Oid relid, bool properties_changed, bool may_defer) {
  Pg(CommandCounterIncrement);
  const OpenRelation relation(relid, AccessShareLock);
  // pg_upgrade recreates the relation, but our catalog's rows for it arrive with the old cluster's files.
  if (!relation || OidIsValid(relation->rd_rel->relrewrite) || IsBinaryUpgrade) return;
  const AtExit forget(ForgetLayouts);
  if (!IsIceberg(relation.get())) {
    UnregisterTable(relid);
    return;
  }

  TurnOnBufferForIndexes(relation.get(), unsynced.with_new_index.erase(relid) > 0);
  // A rewrite sets relfrozenxid and relminmxid. Without a write buffer, they would hold back datfrozenxid for good.
  const bool has_buffer = WantsBuffer(relid);
  if (!has_buffer && HasHeap(relation.get())) {
    if (HasAnyTuple(relation.get())) throw InternalError("a write buffer was turned off with its rows still in it");
    SetPgClassColumn(relid, Anum_pg_class_relfrozenxid, TransactionIdGetDatum(InvalidTransactionId));
    SetPgClassColumn(relid, Anum_pg_class_relminmxid, MultiXactIdGetDatum(InvalidMultiXactId));
  }
  const auto stored = FindDefinition(relid);
  // COMMENT and VALIDATE CONSTRAINT let others write, so the commit lock must not be held from now on.
  if (stored && may_defer && !Pg(CheckRelationLockedByMe, relation.get(), AccessExclusiveLock, true)) {
    unsynced.deferred[relid] |= properties_changed;
    return;
  }
  if (has_buffer && Pg(CheckRelationLockedByMe, relation.get(), AccessExclusiveLock, true)) SetUpBuffer(relation.get());
  if (stored) {
    Evolve(relation.get(), *stored, properties_changed);
  } else {
    Create(relation.get(), OptionList::Of(relid));
  }
  if (has_buffer && stored)
    UseBuffer(*DeriveLayout(relation.get(), RelationGetDescr(relation.get())));  // For flush_interval.
}

}  // namespace

void MarkChanged(Oid relid, TableChange how) {
  ForgetLayouts();
  if (how == TableChange::kRowType) {
    unsynced.row_types.insert(relid);
  } else {
    unsynced.tables[relid] |= how != TableChange::kRelation;
    if (how == TableChange::kNewIndex) unsynced.with_new_index.insert(relid);
  }
}

bool HasUnsyncedTables() {
  return !unsynced.tables.empty() || !unsynced.deferred.empty() || !unsynced.row_types.empty();
}

void ForgetChangedTables() { unsynced = {}; }

void SyncChangedTables() {
  for (const Oid relid : std::exchange(unsynced.row_types, {})) {
    for (const Oid table : IcebergTablesStoring(Pg(get_rel_type_id, relid))) {
      Pg(LockRelationOid, table, AccessExclusiveLock);
      MarkChanged(table, TableChange::kRelation);
    }
  }
  while (!unsynced.tables.empty()) SyncIfChanged(unsynced.tables.begin()->first);
}

std::set<Oid> DeferredTables() {
  const auto ids = std::views::keys(unsynced.deferred);
  return {ids.begin(), ids.end()};
}

void SyncDeferredTables() {
  for (const auto& [relid, properties_changed] : std::exchange(unsynced.deferred, {})) {
    Sync(relid, properties_changed, /*may_defer=*/false);
  }
}

void SyncIfChanged(Oid relid) {
  if (const auto entry = unsynced.tables.extract(relid)) Sync(relid, entry.mapped(), /*may_defer=*/!IsPastPreCommit());
}

void RegisterConvertedTable(Oid relid, const OptionList& options) {
  Create(OpenRelation(relid, NoLock).get(), options);
  unsynced.tables[relid] = false;
  if (!Pg(get_rel_relispartition, relid)) unsynced.with_new_index.insert(relid);
  ForgetLayouts();
}

protocol::CreateTableRequest NewTableRequestFor(Relation relation, const TableLayout& layout) {
  return {LocationPrefix(layout),
          {ToUtf8(Pg(get_database_name, MyDatabaseId)), ToUtf8(Pg(get_namespace_name, RelationGetNamespace(relation))),
           layout.name},
          RandomUuid()};
}

}  // namespace firn
