#include "postgres/executor/hooks.h"

#include "postgres/ddl/materialized_views.h"
#include "postgres/executor/initial_pruning.h"
#include "postgres/executor/row_locks.h"
#include "postgres/executor/scan_node.h"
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
  return std::ranges::any_of(WritingNodes(statement),
                             [&](const ModifyTable* node) { return AnyNode(node->returningLists, is_ctid); });
}

void OnStart(QueryDesc* query, int flags) {
  Enter([&] {
    AvoidEngineIfPruned(query, flags);
    if ((flags & EXEC_FLAG_EXPLAIN_ONLY) != 0) return;
    if (query->plannedstmt->resultRelations != NIL || query->plannedstmt->rowMarks != NIL) LockRowsOf(query);
    CheckNoMoveSinceSnapshot(query);
    if ((flags & EXEC_FLAG_WITH_NO_DATA) == 0) ViewRefresh::CheckReadable(query->plannedstmt);
  });
  const PlannedStmt* statement = query->plannedstmt;
  (previous_start != nullptr ? previous_start : standard_ExecutorStart)(query, flags);
  Enter([&] {
    OfferDirectInsert(query);
    if (statement->resultRelations != NIL && ReturnsCtid(statement)) NoteReturnsTids(query->estate->es_output_cid);
    // A function in a parallel worker could read an Iceberg table without this transaction's changes.
    // PostgreSQL starts no workers for a plan that it takes to be under way.
    if (statement->parallelModeNeeded && HasPendingChanges()) query->already_executed = true;
  });
}

void OnFinish(QueryDesc* query) {
  (previous_finish != nullptr ? previous_finish : standard_ExecutorFinish)(query);
  if (query->plannedstmt->resultRelations != NIL) Enter([&] { FinishWrites(query->estate->es_output_cid); });
}

}  // namespace

void InstallExecutorHooks() {
  RegisterCustomScanMethods(&kTableScanMethods);
  RegisterCustomScanMethods(&kQueryPushdownMethods);
  previous_start = std::exchange(ExecutorStart_hook, OnStart);
  previous_finish = std::exchange(ExecutorFinish_hook, OnFinish);
}

}  // namespace firn
