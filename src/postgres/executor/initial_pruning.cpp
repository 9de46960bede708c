#include "postgres/executor/initial_pruning.h"

#include "postgres/bridge/support.h"
#include "postgres/pushdown/pushdown.h"

extern "C" {
#include "executor/execPartition.h"
}

namespace firn {

Bitmapset* UnprunedRelations(const QueryDesc* query, int executor_flags) {
  PlannedStmt* statement = query->plannedstmt;
  if (statement->partPruneInfos == NIL) return statement->unprunableRelids;
  return Pg([&] {
    EState* state = CreateExecutorState();
    MemoryContext outer = MemoryContextSwitchTo(state->es_query_cxt);
    ExecInitRangeTable(state, statement->rtable, statement->permInfos, bms_copy(statement->unprunableRelids));
    state->es_plannedstmt = statement;
    state->es_part_prune_infos = statement->partPruneInfos;
    state->es_param_list_info = query->params;
    state->es_snapshot = query->snapshot;
    state->es_top_eflags = executor_flags;
    ExecDoInitialPruning(state);
    MemoryContextSwitchTo(outer);
    Bitmapset* left = bms_copy(state->es_unpruned_relids);
    ExecCloseRangeTableRelations(state);
    FreeExecutorState(state);
    return left;
  });
}

void AvoidEngineIfPruned(QueryDesc* query, int executor_flags) {
  const auto plain = PlainPlanOf(query->plannedstmt);
  if (plain && !Pg(bms_overlap, plain->iceberg_scans, UnprunedRelations(query, executor_flags)))
    query->plannedstmt = plain->statement;
}

}  // namespace firn
