#include "postgres/entry/hooks.h"

#include "postgres/buffer/buffer_use.h"
#include "postgres/buffer/moved_rows.h"
#include "postgres/ddl/materialized_views.h"
#include "postgres/executor/gate_nodes.h"
#include "postgres/executor/row_locks.h"
#include "postgres/executor/row_probe.h"
#include "postgres/executor/scan_node.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/pushdown/pushdown.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/remote_table.h"
#include "postgres/tiering/moves.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

ExecutorStart_hook_type previous_start = nullptr;
ExecutorFinish_hook_type previous_finish = nullptr;

bool ReturnsCtid(const PlannedStmt* statement) {
  const auto is_ctid = [](Node* node) {
    return IsA(node, Var) && reinterpret_cast<Var*>(node)->varattno == SelfItemPointerAttributeNumber;
  };
  return std::ranges::any_of(ModifyTableNodes(statement),
                             [&](const ModifyTable* node) { return AnyNode(node->returningLists, is_ctid); });
}

bool HasOnConflict(const PlannedStmt* statement) {
  return std::ranges::any_of(ModifyTableNodes(statement),
                             [](const ModifyTable* node) { return node->onConflictAction != ONCONFLICT_NONE; });
}

// HasMetIceberg is not enough for a partitioned table: an Iceberg partition may first be opened when a row is routed to
// it, and a heap partition may have been archived since the snapshot.
bool MayInvolveIceberg(const PlannedStmt* statement) {
  return HasMetIceberg() || std::ranges::any_of(Each<RangeTblEntry>(statement->rtable), [](const RangeTblEntry* table) {
           return table->relkind == RELKIND_PARTITIONED_TABLE;
         });
}

// The executor has opened the tables that the plan uses. One that is only inserted into is not read.
void NoteReadsOfTieredTables(const QueryDesc* query) {
  const auto* change = FIRN_AS(ModifyTable, query->plannedstmt->planTree);
  const bool only_inserts =
      change != nullptr && change->operation == CMD_INSERT && change->onConflictAction == ONCONFLICT_NONE;
  for (Index i = 0; i < query->estate->es_range_table_size; ++i) {
    Relation table = query->estate->es_relations[i];
    if (table != nullptr && IsTiered(table) && !(only_inserts && change->nominalRelation == i + 1))
      NoteSerializableRead(table, query->snapshot);
  }
}

// Outside parallel mode, a Gather node runs its plan in this process. The statement may be in the plan cache, so the
// query gets a copy. Setting already_executed would do the same, but is an error in minor versions before February
// 2025.
void RunWithoutWorkers(QueryDesc* query) {
  auto* serial = Pg([] { return makeNode(PlannedStmt); });
  *serial = *query->plannedstmt;
  serial->parallelModeNeeded = false;
  query->plannedstmt = serial;
}

// No snapshot reaches another catalog, so a query that gets a new snapshot gets a new version too. One in a stable
// function shares its caller's snapshot, which is then registered more than once.
void RenewRemoteVersions(const QueryDesc* query) {
  if (IsolationUsesXactSnapshot() || query->snapshot == nullptr || query->snapshot->regd_count > 1) return;
  for (const auto& [relid, state] : RemoteStates()) {
    if (list_member_oid(query->plannedstmt->relationOids, relid) && !HasPendingChanges(relid, /*removals_only=*/true))
      ReleaseRemoteState(relid);
  }
}

[[gnu::hot]] void OnStart(QueryDesc* query, int flags) {
  const ExecutorStart_hook_type start = previous_start != nullptr ? previous_start : standard_ExecutorStart;
  if (!MayInvolveIceberg(query->plannedstmt)) return start(query, flags);
  Enter([&] {
    ForgetProbes();
    AvoidEngineIfPruned(query, flags);
    if ((flags & EXEC_FLAG_EXPLAIN_ONLY) != 0) return;
    RenewRemoteVersions(query);
    RenewSnapshotAfterReset(query);
    const bool locks_rows = query->plannedstmt->resultRelations != NIL || query->plannedstmt->rowMarks != NIL;
    if (locks_rows) LockRowsOf(query);
    if (CheckNoMoveSinceSnapshot(query) && locks_rows) LockRowsOf(query);
    if ((flags & EXEC_FLAG_WITH_NO_DATA) == 0) CheckViewsAreReadable(query->plannedstmt);
  });
  const PlannedStmt* statement = query->plannedstmt;
  start(query, flags);
  Enter([&] {
    ForgetProbes();
    OfferDirectInsert(query);
    if (IsolationIsSerializable() && (flags & EXEC_FLAG_EXPLAIN_ONLY) == 0) NoteReadsOfTieredTables(query);
    if (statement->resultRelations != NIL && (HasLockThatDoesNotWait(statement) || HasOnConflict(statement)))
      NoteLocksOnlySingleRows(query->estate->es_output_cid);
    if (statement->resultRelations != NIL && ReturnsCtid(statement)) NoteReturnsTids(query->estate->es_output_cid);
    // A function in a parallel worker could read an Iceberg table without this transaction's changes.
    if (statement->parallelModeNeeded && (HasPendingChanges() || HidesBufferedRows())) RunWithoutWorkers(query);
  });
}

[[gnu::hot]] void OnFinish(QueryDesc* query) {
  const bool writes = query->plannedstmt->resultRelations != NIL;
  // AFTER triggers must see no duplicate. The check comes once more, for what is left of a data-modifying WITH.
  if (writes && HasMetIceberg()) Enter([&] { CheckUncheckedRows(query->estate->es_output_cid); });
  (previous_finish != nullptr ? previous_finish : standard_ExecutorFinish)(query);
  if (!writes || !HasMetIceberg()) return;
  Enter([&] {
    FinishWrites(query->estate->es_output_cid);
    CheckUncheckedRows(query->estate->es_output_cid);
  });
}

}  // namespace

void InstallExecutorHooks() {
  RegisterScanNodes();
  RegisterGateNodes();
  previous_start = std::exchange(ExecutorStart_hook, OnStart);
  previous_finish = std::exchange(ExecutorFinish_hook, OnFinish);
}

}  // namespace firn
