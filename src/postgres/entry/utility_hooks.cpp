// The utility hook prepares a statement for PostgreSQL, and the object access hook learns what it changed, CASCADE and
// partitions included. When the statement is done, each changed table's metadata follows its relation (sync.h).

#include "postgres/entry/hooks.h"

#include "postgres/catalog/dropped_databases.h"
#include "postgres/catalog/namespace_properties.h"
#include "postgres/catalog/unpublishable.h"
#include "postgres/ddl/alter_table.h"
#include "postgres/ddl/create_table.h"
#include "postgres/ddl/existing_table.h"
#include "postgres/ddl/indexes.h"
#include "postgres/ddl/materialized_views.h"
#include "postgres/ddl/publishing.h"
#include "postgres/ddl/remote_tables.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/ddl/sync.h"
#include "postgres/ddl/validation.h"
#include "postgres/entry/old_signatures.h"
#include "postgres/entry/pg_lake.h"
#include "postgres/external/follow_schema.h"
#include "postgres/external/registration.h"
#include "postgres/external/rest_table.h"
#include "postgres/files/statements.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/maintenance/vacuum.h"
#include "postgres/replication/publications.h"
#include "postgres/replication/statements.h"
#include "postgres/table/composite_types.h"
#include "postgres/table/dependents.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/tiering/moves.h"
#include "postgres/transaction/transaction.h"

extern "C" {
#include "catalog/index.h"
}

namespace firn {
namespace {

ProcessUtility_hook_type previous_utility = nullptr;
object_access_hook_type previous_object_access = nullptr;

void RefuseUnsupported(Node* statement) {
  if (const auto* alter = FIRN_AS(AlterEnumStmt, statement); alter != nullptr && alter->oldVal != nullptr) {
    RefuseRenamingStoredLabel(
        Pg(typenameTypeId, static_cast<ParseState*>(nullptr), Pg(makeTypeNameFromNameList, alter->typeName)));
  }
}

void NoteComment(const CommentStmt* comment) {
  if (comment->objtype != OBJECT_TABLE && comment->objtype != OBJECT_MATVIEW && comment->objtype != OBJECT_COLUMN)
    return;
  List* name = reinterpret_cast<List*>(comment->object);
  if (comment->objtype == OBJECT_COLUMN) name = Pg(list_copy_head, name, list_length(name) - 1);
  const Oid relid = FindRelation(Pg(makeRangeVarFromNameList, name));
  if (IsIceberg(relid)) MarkChanged(relid, TableChange::kProperties);
}

// DROP INDEX CONCURRENTLY reports the index in its first transaction, and drops it in its last.
Oid TableOfConcurrentDrop(const Node* statement) {
  const auto* drop = FIRN_AS(DropStmt, statement);
  if (drop == nullptr || !drop->concurrent || drop->removeType != OBJECT_INDEX) return InvalidOid;
  const Oid index = FindRelation(Pg(makeRangeVarFromNameList, static_cast<List*>(linitial(drop->objects))));
  return Pg(IndexGetRelation, index, /*missing_ok=*/true);
}

void CreateIcebergTable(Node* statement, StatementContext& context, const auto& run) {
  auto* plain = FIRN_AS(CreateStmt, statement);
  if (plain != nullptr) context.existing = AsksToRegister(plain) ? PrepareRegistration(plain) : FindInCatalog(plain);
  ExistingTable* existing = FindExistingTable(statement);
  if (existing != nullptr) CompleteStatement(plain, *existing);
  context.creation = PrepareCreation(statement);
  run();
  context.creation.reset();
  if (existing != nullptr) FinishExistingTable(*existing);
}

// `run` has PostgreSQL execute the statement that it is given.
void RunUtility(PlannedStmt* planned, bool is_read_only, bool is_subcommand, const auto& run) {
  const auto editable = [&] {
    if (is_read_only) planned = static_cast<PlannedStmt*>(Pg(copyObjectImpl, planned));  // It is in the plan cache.
    is_read_only = false;
    return planned->utilityStmt;
  };
  if (CallsIcebergTableForeign(planned->utilityStmt)) RewriteForPlainTable(editable());
  if (NamesCatalogTableAsTable(planned->utilityStmt)) RewriteForForeignTable(editable());
  if (NamesOldSignature(planned->utilityStmt)) RewriteForNewSignature(editable());
  if (NamesPgLakeIcebergServer(planned->utilityStmt)) {
    Node* statement = ToIcebergTableStatement(reinterpret_cast<CreateForeignTableStmt*>(editable()));
    planned->utilityStmt = statement;
  }
  if (HasCatalogOptions(planned->utilityStmt)) {
    Node* statement = ToCatalogStatement(reinterpret_cast<CreateStmt*>(editable()));
    planned->utilityStmt = statement;
  }
  RefuseUnsupported(planned->utilityStmt);
  if (const auto* index = FIRN_AS(IndexStmt, planned->utilityStmt)) PrepareIndexCreation(index);
  // Our script moves two views into pg_catalog. pg_upgrade creates them there directly, which PostgreSQL would refuse.
  const AtExit restore([was_allowed = allowSystemTableMods] {
    if (IsBinaryUpgrade) allowSystemTableMods = was_allowed;
  });
  if (IsBinaryUpgrade && IsA(planned->utilityStmt, ViewStmt)) allowSystemTableMods = true;
  StatementContext context;
  context.fills_view = FillsMaterializedView(planned->utilityStmt);
  context.compares_view = ComparesMaterializedView(planned->utilityStmt);
  const bool needs_replication_check = NeedsReplicationCheck(planned->utilityStmt);
  const std::set<Oid> published = needs_replication_check ? PublishedIcebergTables() : std::set<Oid>();
  std::optional<FileLoad> load;
  if (FileLoad::IsAskedFor(planned->utilityStmt)) load.emplace(reinterpret_cast<CreateStmt*>(editable()));

  if (CreatesIcebergTable(planned->utilityStmt) && !KeepTemporaryTableInHeap(editable())) {
    CreateIcebergTable(planned->utilityStmt, context, [&] { run(planned, is_read_only); });
  } else if (IsA(planned->utilityStmt, AlterTableStmt)) {
    FollowCatalog(planned->utilityStmt);
    context.alteration = PrepareAlteration(planned->utilityStmt, editable);
    run(planned, is_read_only);
    FinishAlteration(context, planned->utilityStmt);
    FollowExternalSchema(planned->utilityStmt);
  } else if (IsA(planned->utilityStmt, VacuumStmt)) {
    RunVacuum(reinterpret_cast<VacuumStmt*>(editable()), [&] { run(planned, is_read_only); });
  } else if (IsA(planned->utilityStmt, CreateForeignTableStmt)) {
    run(planned, is_read_only);
    FollowExternalSchema(planned->utilityStmt);
  } else {
    // CALL or DO may commit, which frees the statement, so look at it first.
    const auto* comment = FIRN_AS(CommentStmt, planned->utilityStmt);
    const bool copies = IsA(planned->utilityStmt, CopyStmt);
    const CommandId command = copies ? GetCurrentCommandId(false) : InvalidCommandId;
    const Oid indexed = TableOfConcurrentDrop(planned->utilityStmt);
    run(planned, is_read_only);
    if (comment != nullptr) NoteComment(comment);
    if (IsIceberg(indexed)) MarkChanged(indexed, TableChange::kProperties);
    if (copies) {
      FinishWrites(command);
      CheckUncheckedRows(command);
    }
  }
  if (needs_replication_check) {
    CheckReplicationAfter(planned->utilityStmt);
    PrepareNewlyPublished(published);
  }
  if (!is_subcommand && !IsAlteringTable()) {
    SyncChangedTables();
    DropUnusedCompositeTypes();
  }
  if (load) load->Finish();
}

void OnUtility(PlannedStmt* planned, const char* text, bool is_read_only, ProcessUtilityContext context,
               ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
               QueryCompletion* completion) {
  const ProcessUtility_hook_type next = previous_utility != nullptr ? previous_utility : standard_ProcessUtility;
  // These may run in a failed transaction, where no catalog can be read.
  if (IsA(planned->utilityStmt, TransactionStmt)) {
    return next(planned, text, is_read_only, context, parameters, environment, destination, completion);
  }
  Enter([&] {
    if (SkipRefreshOfOwnTable(planned->utilityStmt)) return;
    if (IsFileCopy(planned->utilityStmt)) {
      const uint64_t rows = RunFileCopy(reinterpret_cast<CopyStmt*>(planned->utilityStmt), text, environment);
      if (completion != nullptr) SetQueryCompletion(completion, CMDTAG_COPY, rows);
      return;
    }
    RunUtility(planned, is_read_only, context == PROCESS_UTILITY_SUBCOMMAND,
               [&](PlannedStmt* statement, bool read_only) {
                 RunValidating(statement->utilityStmt, [&] {
                   Pg(next, statement, text, read_only, context, parameters, environment, destination, completion);
                 });
               });
  });
}

// A restore makes the extension before the tables of another engine's JDBC or SQL catalog.
void WarnIfHiddenByOurView(Relation relation) {
  constexpr char kView[] = "iceberg_tables";
  if (relation->rd_rel->relkind != RELKIND_RELATION || std::strcmp(RelationGetRelationName(relation), kView) != 0 ||
      relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP ||
      !OidIsValid(Pg(get_relname_relid, kView, Oid{PG_CATALOG_NAMESPACE}))) {
    return;
  }
  Tell(WARNING, {sqlstate::kWarning,
                 "pg_firn's view iceberg_tables hides this table from other engines",
                 {},
                 "Move that view and iceberg_namespace_properties with ALTER VIEW ... SET SCHEMA firn."});
}

void OnRelationCreated(Oid relid) {
  // Its catalog rows are not visible yet, but its cache entry is.
  Relation relation = Pg(RelationIdGetRelation, relid);
  if (relation == nullptr) return;
  const Oid rewritten = relation->rd_rel->relrewrite;
  const bool is_iceberg = IsIceberg(relation);
  const char kind = relation->rd_rel->relkind;
  WarnIfHiddenByOurView(relation);
  RelationClose(relation);
  if (OidIsValid(rewritten) && kind != RELKIND_TOASTVALUE) return BeginRewrite(rewritten, relid, is_iceberg);
  if (is_iceberg) OnIcebergTableCreated(relid);
}

void OnRelationAccess(ObjectAccessType access, Oid relid, int attnum) {
  if (attnum == 0 && access == OAT_POST_CREATE) return OnRelationCreated(relid);
  if (attnum == 0 && access == OAT_DROP) {
    if (IsIceberg(relid) && IsRemote(relid)) PrepareRemoteDrop(relid);
    if (IsIceberg(relid)) UnregisterTable(relid);
    if (const Oid table = Pg(IndexGetRelation, relid, /*missing_ok=*/true); IsIceberg(table))
      MarkChanged(table, TableChange::kProperties);
    if (Pg(get_rel_relkind, relid) == RELKIND_PARTITIONED_TABLE) ForgetTiering(relid);
    if (const char kind = Pg(get_rel_relkind, relid); kind == RELKIND_RELATION || kind == RELKIND_FOREIGN_TABLE)
      NoteDroppedTable(relid);
    return ForgetLayouts();
  }
  if (attnum != 0) MarkChanged(relid, TableChange::kRowType);
  if (IsIceberg(relid)) MarkChanged(relid, TableChange::kRelation);
}

void OnObjectAccess(ObjectAccessType access, Oid catalog, Oid object, int part, void* argument) {
  if (previous_object_access != nullptr) previous_object_access(access, catalog, object, part, argument);
  if (access != OAT_POST_CREATE && access != OAT_POST_ALTER && access != OAT_DROP) return;
  Enter([&] {
    if (catalog == DatabaseRelationId && access == OAT_DROP) return NoteDroppedDatabase(object);
    if (catalog == NamespaceRelationId && access == OAT_DROP) return ReplaceNamespaceProperties(object, {});
    if (catalog == ForeignTableRelationId) return ForgetLayouts();
    if (catalog == RelationRelationId) return OnRelationAccess(access, object, part);
    Oid table = InvalidOid;
    if (catalog == AttrDefaultRelationId) {
      // A new default is reported by its table, and a dropped one by itself.
      table = access == OAT_DROP ? Pg(GetAttrDefaultColumnAddress, object).objectId : object;
    } else if (catalog == ConstraintRelationId) {
      const auto constraint = FindConstraint(object).value_or(FormData_pg_constraint{});
      table = constraint.conrelid;
      if (constraint.contype == CONSTRAINT_PRIMARY && IsIceberg(table)) MarkChanged(table, TableChange::kProperties);
    }
    if (IsIceberg(table)) MarkChanged(table, TableChange::kRelation);
  });
}

}  // namespace

void InstallUtilityHooks() {
  previous_utility = std::exchange(ProcessUtility_hook, OnUtility);
  previous_object_access = std::exchange(object_access_hook, OnObjectAccess);
}

}  // namespace firn
