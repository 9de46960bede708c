#include "postgres/ddl/remote_tables.h"

#include "common/text.h"
#include "iceberg/values/version_address.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/catalog/owner.h"
#include "postgres/ddl/design.h"
#include "postgres/ddl/existing_table.h"
#include "postgres/ddl/follow_design.h"
#include "postgres/ddl/others_design.h"
#include "postgres/table/remote_table.h"
#include "postgres/transaction/transaction.h"

extern "C" {
#include "catalog/dependency.h"
}

namespace firn {
namespace {

const ForeignServer& UsableServer(const OptionList& options) {
  if (!HasCatalogTable("staged_moves") && !IsBinaryUpgrade) {
    throw Error(sqlstate::kFeatureNotSupported, "before version 0.3, tables of a REST catalog can only be read", {},
                "Run ALTER EXTENSION pg_firn UPDATE, or add read_only = true.");
  }
  const ForeignServer& server = CatalogServerNamed(options.Get(kCatalogOption));
  if (Pg(object_aclcheck, ForeignServerRelationId, server.serverid, GetUserId(), ACL_USAGE) != ACLCHECK_OK)
    Pg(aclcheck_error, ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, static_cast<const char*>(server.servername));
  return server;
}

// With the defaults that our options have where the catalog's table has no property.
iceberg::TableDesign WithOurDefaults(iceberg::TableDesign design) {
  if (PropertyOf(design, iceberg::kCompressionProperty).empty())
    design.properties[iceberg::kCompressionProperty] =
        TableOptions::Parse({}).design.properties[iceberg::kCompressionProperty];
  return design;
}

// Only ALTER TABLE follows the catalog first. Any other statement must not put our stale options in the place of its.
void KeepCatalogsOptions(const iceberg::TableDesign& theirs, iceberg::TableDesign& design) {
  const auto renamed = [&](iceberg::ColumnTerms terms) {
    for (iceberg::ColumnTerm& term : terms) {
      if (const auto* now = iceberg::FindField(design.schema, iceberg::FindColumn(theirs.schema, term.column)->id))
        term.column = now->name;
    }
    return terms;
  };
  design.format_version = theirs.format_version;
  design.partition_by = renamed(theirs.partition_by);
  design.sort_by = renamed(theirs.sort_by);
  std::erase_if(design.properties, [](const auto& property) { return property.first != iceberg::kCommentProperty; });
}

}  // namespace

void AddRemoteOptions(OptionList& options, const RangeVar* relation) {
  if (options.Find(kCatalogOption) == nullptr) return;
  const char* schema = Pg(get_namespace_name, Pg(RangeVarGetCreationNamespace, relation));
  options.Set("catalog_namespace", options.Get("catalog_namespace", ToUtf8(schema)));
  options.Set("catalog_table_name", options.Get("catalog_table_name", ToUtf8(relation->relname)));
}

std::optional<ExistingTable> FindInCatalog(CreateStmt* statement) {
  if (IsBinaryUpgrade || FindDefElem(statement->options, kCatalogOption) == nullptr) return std::nullopt;
  Pg(PreventCommandIfReadOnly, "CREATE TABLE");
  OptionList options = OptionList::From(statement->options);
  AddRemoteOptions(options, statement->relation);
  // Only a dump has the uuid. The rows that follow it would double those in the catalog.
  const std::string* uuid = options.Find(kTableUuidOption);
  Oid relation = InvalidOid;
  const Oid schema = Pg(RangeVarGetAndCheckCreationNamespace, statement->relation, NoLock, &relation);
  if (OidIsValid(relation) || (GivesColumns(statement) && uuid == nullptr)) return std::nullopt;

  UsableServer(options);
  ExistingTable existing{schema, ToUtf8(statement->relation->relname), LoadRemoteTable(options), kCatalogsOwn};
  if (uuid == nullptr) return existing;
  if (*uuid != existing.table.uuid) {
    throw Error(sqlstate::kNotInPrerequisiteState,
                "the catalog has another table under the name of " + Quoted(existing.name), {},
                "To use that one, give an empty list of columns, and no table_uuid.");
  }
  options.Set(kReadOnlyOption, "true");
  statement->options = options.ToDefinitions();
  Tell(WARNING, {sqlstate::kWarning, "table " + Quoted(existing.name) + " is read-only for now",
                 "Its catalog has its rows already, so those of a dump are refused.",
                 "After the restore, set its option read_only to false."});
  return existing;
}

ExistingTable CreateInCatalog(Relation relation, const TableLayout& layout) {
  if (layout.options.is_read_only) {
    throw Error(sqlstate::kFeatureNotSupported, "cannot create a table in a REST catalog with read_only = true", {},
                "Leave that option out.");
  }
  ExistingTable existing{.table = CreateRemoteTable(layout, DesignOf(relation, layout)), .owner = kCatalogsOwn};
  existing.has_given_design = true;
  return existing;
}

void NoteRemoteTable(Oid relid, const protocol::DescribedTable& table) {
  OptionList options = OptionList::Of(relid);
  options.Set(kTableUuidOption, table.uuid);
  options.Store(relid);
  if (iceberg::IsDraft(table.version.metadata_location)) {
    DiscardAtEnd({table.version.metadata_location});
  } else {
    ClearRemotePointer(relid, table.version.rows, table.version.bytes);
  }
}

void DependOnCatalog(Oid relid, const OptionList& options) {
  if (options.Find(kCatalogOption) == nullptr) return;
  const ObjectAddress table{RelationRelationId, relid, 0};
  const ObjectAddress server{ForeignServerRelationId, UsableServer(options).serverid, 0};
  Pg(deleteDependencyRecordsForClass, RelationRelationId, relid, ForeignServerRelationId, char{DEPENDENCY_NORMAL});
  Pg(recordDependencyOn, &table, &server, DEPENDENCY_NORMAL);
}

void CheckKeepsCatalog(const OptionList& before, const OptionList& after) {
  for (const char* name : {"catalog_namespace", "catalog_table_name"}) {
    if (before.Find(name) == nullptr || after.Find(name) != nullptr || after.Find(kCatalogOption) == nullptr) continue;
    throw Error(sqlstate::kInvalidParameterValue, "cannot reset option " + Quoted(name), {},
                "Set it to another value.");
  }
  if (before.Get(kCatalogOption).empty() == after.Get(kCatalogOption).empty() &&
      before.Get(kTableUuidOption) == after.Get(kTableUuidOption)) {
    return;
  }
  throw Error(sqlstate::kFeatureNotSupported, "ALTER TABLE cannot move a table into a REST catalog, or out of one", {},
              "Create a new table, and copy the rows with INSERT ... SELECT.");
}

void PrepareRemoteDrop(Oid relid) {
  if (HasPendingChanges(relid, /*removals_only=*/false)) RefuseAfterChanges(relid);
  const std::optional<protocol::StagedRows> staged = FindStagedMove(relid);
  if (!staged) return;
  try {
    ExpireRemoteState(relid);
    RemoteStateOf(relid);
  } catch (const Error& error) {
    // A table whose catalog is gone for good must still be droppable.
    Tell(WARNING,
         {sqlstate::kWarning, "could not make sure that the rows last moved to " + TableName(relid) + " are published",
          Sentence(error.message),
          "If its catalog has a branch " + Quoted(staged->branch) + ", cherry-pick that branch's snapshot."});
  }
}

void FollowCatalog(Node* statement) {
  auto* alter = reinterpret_cast<AlterTableStmt*>(statement);
  if (IsBinaryUpgrade || XactReadOnly || IsFollowingExternalSchema() || !NamesIcebergTable(alter->relation) ||
      !IsRemote(FindRelation(alter->relation))) {
    return;
  }
  // The options that lead to the table must be settable when they no longer do.
  const auto finds_table = [](const AlterTableCmd* command) {
    return command->subtype == AT_SetRelOptions &&
           std::ranges::any_of(Each<DefElem>(reinterpret_cast<List*>(command->def)), [](const DefElem* option) {
             return std::string_view(option->defname).starts_with(kCatalogOption);
           });
  };
  if (std::ranges::any_of(Each<AlterTableCmd>(alter->cmds), finds_table)) return;
  const Oid relid = Pg(AlterTableLookupRelation, alter, AccessExclusiveLock);
  if (!OidIsValid(relid) || !IsRemote(relid) || !FindDefinition(relid)) return;
  if (RemoteStates().contains(relid) && !HasPendingChanges(relid, /*removals_only=*/true)) ReleaseRemoteState(relid);
  if (iceberg::IsDraft(NewestPointer(relid).metadata_location)) return;

  RemoteState& state = RemoteStateOf(relid);
  state.is_kept = state.is_followed = true;
  const iceberg::TableDesign ours = DesignOf(OpenRelation(relid, NoLock).get(), *LayoutOf(relid));
  const iceberg::TableDesign theirs = WithOurDefaults(state.design);
  if (!DesignsDiffer(ours, theirs)) return;
  StatementContext following;
  following.follows_external_schema = true;
  FollowDesign(relid, ours, theirs, /*ignores_rows=*/true);
  ClearRemotePointer(relid, state.pointer.rows, state.pointer.bytes);
}

bool PrepareRemoteDesign(const TableLayout& layout, const Definition& stored, iceberg::TableDesign& design) {
  if (IsFollowingExternalSchema()) return true;
  if (layout.options.is_read_only && HaveSameFields(stored.schema, design.schema)) return false;
  CheckMayWriteRemote(layout);
  const RemoteState& state = RemoteStateOf(layout.relid);
  if (!state.is_followed) KeepCatalogsOptions(state.design, design);
  return true;
}

}  // namespace firn
