#include "postgres/pushdown/plan_versions.h"

#include "postgres/pushdown/plan_tree.h"

extern "C" {
#include "executor/execPartition.h"
}

namespace firn {
namespace {

// Runs `prune` in an EState that has only the range table and the parameters. `prune` returns a set, and may raise
// PostgreSQL errors.
Bitmapset* InBareExecutor(PlannedStmt* statement, const QueryDesc* query, int executor_flags, const auto& prune) {
  return Pg([&] {
    EState* state = CreateExecutorState();
    MemoryContext outer = MemoryContextSwitchTo(state->es_query_cxt);
#if PG_VERSION_NUM >= 180000
    ExecInitRangeTable(state, statement->rtable, statement->permInfos, bms_copy(statement->unprunableRelids));
    state->es_part_prune_infos = statement->partPruneInfos;
#elif PG_VERSION_NUM >= 160000
    ExecInitRangeTable(state, statement->rtable, statement->permInfos);
#else
    ExecInitRangeTable(state, statement->rtable);
#endif
    state->es_plannedstmt = statement;
    state->es_param_list_info = query->params;
    state->es_snapshot = query->snapshot;
    state->es_top_eflags = executor_flags;
    Bitmapset* result = prune(state);
    MemoryContextSwitchTo(outer);
    result = bms_copy(result);
    ExecCloseRangeTableRelations(state);
    FreeExecutorState(state);
    return result;
  });
}

}  // namespace

void ForgetNotNullColumns([[maybe_unused]] RelOptInfo* rel) {
#if PG_VERSION_NUM >= 170000
  rel->notnullattnums = nullptr;
#endif
}

PlannedStmt* ReaderOf(const PlannedStmt* statement, Plan* plan, bool stands_alone) {
  auto* reader = Pg([] { return makeNode(PlannedStmt); });
  *reader = *statement;
  reader->commandType = CMD_SELECT;
  reader->planTree = plan;
  reader->hasReturning = reader->hasModifyingCTE = reader->parallelModeNeeded = false;
  reader->resultRelations = reader->rowMarks = NIL;
  reader->jitFlags = 0;
  if (!stands_alone) return reader;
  reader->subplans = NIL;
#if PG_VERSION_NUM >= 180000
  reader->partPruneInfos = NIL;
  reader->unprunableRelids = Pg(bms_make_singleton, static_cast<int>(reinterpret_cast<Scan*>(plan)->scanrelid));
#endif
  return reader;
}

bool IsRulePlaceholder([[maybe_unused]] const RangeTblEntry* entry) {
#if PG_VERSION_NUM >= 160000
  return false;
#else
  return entry->requiredPerms == 0 && !entry->inFromCl;
#endif
}

#if PG_VERSION_NUM >= 180000

std::optional<SetOperation> ReadSetOperation(const SetOp* node) {
  SetOperation operation{.inputs = {node->plan.lefttree, node->plan.righttree}};
  for (int i = 0; i < node->numCols; ++i) {
    operation.keys.push_back({node->cmpColIdx[i], node->cmpOperators[i], node->cmpCollations[i],
                              node->strategy == SETOP_SORTED && node->cmpNullsFirst[i]});
  }
  return operation;
}

bool PruneLike(Append* append, const Plan* like) {
  const auto* merge = FIRN_AS(MergeAppend, like);
  append->part_prune_index =
      merge != nullptr ? merge->part_prune_index : reinterpret_cast<const Append*>(like)->part_prune_index;
  return append->part_prune_index >= 0;
}

bool MayPruneAtStart(const PlannedStmt* statement) { return statement->partPruneInfos != NIL; }

Bitmapset* UnprunableRelations(const PlannedStmt* statement) { return statement->unprunableRelids; }

Bitmapset* UnprunedRelations(PlannedStmt* statement, const QueryDesc* query, int executor_flags) {
  if (!MayPruneAtStart(statement)) return UnprunableRelations(statement);
  return InBareExecutor(statement, query, executor_flags, [](EState* state) {
    ExecDoInitialPruning(state);
    return state->es_unpruned_relids;
  });
}

void AllowLateStart(Plan* plan, EState* state) {
  Bitmapset* parents = nullptr;
  if (auto* append = FIRN_AS(Append, plan)) {
    append->part_prune_index = -1;
    parents = append->apprelids;
  } else if (auto* merge = FIRN_AS(MergeAppend, plan)) {
    merge->part_prune_index = -1;
    parents = merge->apprelids;
  }
  // Partitions that the original has pruned will now be opened, which the executor allows only for es_unpruned_relids.
  // In appendRelations parents come before their children, so one pass reaches every level.
  Bitmapset* family = Pg(bms_copy, parents);
  for (const AppendRelInfo* link : Each<AppendRelInfo>(state->es_plannedstmt->appendRelations)) {
    if (bms_is_member(static_cast<int>(link->parent_relid), family))
      family = Pg(bms_add_member, family, static_cast<int>(link->child_relid));
  }
  state->es_unpruned_relids = Pg(bms_add_members, state->es_unpruned_relids, family);
}

Relation KeepOpen(EState* state, Index range_table_index) {
  if (!bms_is_member(static_cast<int>(range_table_index), state->es_unpruned_relids)) return nullptr;
  return Pg(ExecGetRangeTableRelation, state, range_table_index, false);
}

bool IsDescending(const PathKey* key) { return key->pk_cmptype == COMPARE_GT; }

#else  // Before 18, each Append has its own PartitionPruneInfo, and a SetOp reads both inputs through one Append.

namespace {

PartitionPruneInfo* PruningOf(const Plan* plan) {
  if (const auto* merge = FIRN_AS(MergeAppend, plan)) return merge->part_prune_info;
  return IsA(plan, Append) ? reinterpret_cast<const Append*>(plan)->part_prune_info : nullptr;
}

bool PrunesAtStart(const Plan* plan) {
  const PartitionPruneInfo* pruning = PruningOf(plan);
  for (const List* family : Each<List>(pruning != nullptr ? pruning->prune_infos : NIL)) {
    for (const PartitionedRelPruneInfo* level : Each<PartitionedRelPruneInfo>(family)) {
      if (level->initial_pruning_steps != NIL) return true;
    }
  }
  return false;
}

Bitmapset* WithoutScansOf(Plan* plan, Bitmapset* relations) {
  if (IsA(plan, CustomScan)) {
    relations = Pg(bms_del_member, relations, static_cast<int>(reinterpret_cast<Scan*>(plan)->scanrelid));
  }
  for (Plan** child : ChildrenOf(plan)) relations = WithoutScansOf(*child, relations);
  return relations;
}

// `kept_children` gives the indexes of the children that an Append keeps. Only CustomScans are counted as pruned.
Bitmapset* RelationsLeft(const PlannedStmt* statement, const auto& kept_children) {
  Bitmapset* left = Pg(bms_add_range, static_cast<Bitmapset*>(nullptr), 1, list_length(statement->rtable));
  if (!MayPruneAtStart(statement)) return left;
  for (Plan* plan : AllNodes(statement)) {
    if (!PrunesAtStart(plan)) continue;
    const std::vector<Plan**> children = ChildrenOf(plan);
    const Bitmapset* kept = kept_children(plan, static_cast<int>(children.size()));
    for (int i = 0; i < std::ssize(children); ++i) {
      if (!bms_is_member(i, kept)) left = WithoutScansOf(*children[i], left);
    }
  }
  return left;
}

}  // namespace

std::optional<SetOperation> ReadSetOperation(const SetOp* node) {
  const auto* sort = FIRN_AS(Sort, node->plan.lefttree);
  const auto* append = FIRN_AS(Append, sort != nullptr ? sort->plan.lefttree : node->plan.lefttree);
  if (append == nullptr || list_length(append->appendplans) != 2 || append->plan.initPlan != NIL) return std::nullopt;
  if ((sort != nullptr) != (node->strategy == SETOP_SORTED)) return std::nullopt;
  if (sort != nullptr && (sort->numCols != node->numCols || sort->plan.initPlan != NIL)) return std::nullopt;
  // The planner may swap the inputs, but only those of INTERSECT, where their order does not matter.
  SetOperation operation{
      .inputs = {static_cast<Plan*>(linitial(append->appendplans)), static_cast<Plan*>(lsecond(append->appendplans))},
      .marker = node->flagColIdx};
  for (int i = 0; i < node->numCols; ++i) {
    operation.keys.push_back(
        sort != nullptr
            ? SetOperation::Key{sort->sortColIdx[i], sort->sortOperators[i], sort->collations[i], sort->nullsFirst[i]}
            : SetOperation::Key{node->dupColIdx[i], node->dupOperators[i], node->dupCollations[i], false});
  }
  return operation;
}

bool PruneLike(Append* append, const Plan* like) {
  append->part_prune_info = PruningOf(like);
  return append->part_prune_info != nullptr;
}

bool MayPruneAtStart(const PlannedStmt* statement) { return statement->appendRelations != NIL; }

Bitmapset* UnprunableRelations(const PlannedStmt* statement) {
  return RelationsLeft(statement, [](Plan*, int) -> Bitmapset* { return nullptr; });
}

Bitmapset* UnprunedRelations(PlannedStmt* statement, const QueryDesc* query, int executor_flags) {
  return RelationsLeft(statement, [&](Plan* plan, int children) {
    return InBareExecutor(statement, query, executor_flags, [&](EState* state) {
      auto* append = makeNode(AppendState);
      append->ps.plan = plan;
      append->ps.state = state;
      Bitmapset* kept = nullptr;
      ExecInitPartitionPruning(&append->ps, children, PruningOf(plan), &kept);
      return kept;
    });
  });
}

void AllowLateStart(Plan* /*plan*/, EState* /*state*/) {}

Relation KeepOpen(EState* state, Index range_table_index) {
  return Pg(ExecGetRangeTableRelation, state, range_table_index);
}

bool IsDescending(const PathKey* key) { return key->pk_strategy == BTGreaterStrategyNumber; }

#endif

}  // namespace firn
