#include "postgres/planner/scan_path.h"

#include <algorithm>

#include "postgres/pg/support.h"
#include "postgres/planner/lookup_paths.h"
#include "postgres/planner/row_comparisons.h"
#include "postgres/planner/time_travel.h"
#include "postgres/pushdown/engine_plan.h"
#include "postgres/pushdown/scan_methods.h"
#include "postgres/table/layout.h"

namespace firn {
namespace {

uint64_t scans_planned = 0;

bool IsTarget(PlannerInfo* root, RelOptInfo* rel) {
  return root->parse->commandType != CMD_SELECT && bms_is_member(static_cast<int>(rel->relid), root->all_result_relids);
}

bool IsLocked(PlannerInfo* root, RelOptInfo* rel) {
  return std::ranges::any_of(Each<PlanRowMark>(root->rowMarks), [&](const PlanRowMark* mark) {
    return mark->rti == rel->relid && RowMarkRequiresRowShareLock(mark->markType);
  });
}

bool HasTriggers(PlannerInfo* root, Index index) {
  return OpenRelation(planner_rt_fetch(index, root)->relid, NoLock)->trigdesc != nullptr;
}

// Whether the statement will fetch this table's rows by TID, and whether it may read on before it does.
RowUse RowUseOf(PlannerInfo* root, RelOptInfo* rel, bool files_only) {
  RowUse use{.files_only = files_only};
  const Query* query = root->parse;
  const bool is_alone = bms_num_members(root->all_baserels) == 1;
  if (IsLocked(root, rel)) use.full_rows = use.fetched_late = true;
  if (!IsTarget(root, rel)) return use;
  const bool has_triggers = HasTriggers(root, rel->relid) || HasTriggers(root, query->resultRelation);
  const OpenRelation table(planner_rt_fetch(rel->relid, root)->relid, NoLock);
  const bool needs_only_tids =
      query->commandType == CMD_DELETE && query->returningList == NIL && !has_triggers && !IsPublished(table.get());
  use.full_rows |= !needs_only_tids;
  use.fetched_late |= use.full_rows && (has_triggers || !is_alone || query->commandType == CMD_MERGE);
  use.changes_matches = is_alone && query->commandType != CMD_MERGE;
  // With a data-modifying CTE, two writers could delete the same row, and it would be counted twice.
  use.deletes_matches = needs_only_tids && !IsTiered(table.get()) && is_alone && root->query_level == 1 &&
                        !query->hasModifyingCTE && root->rowMarks == NIL &&
                        !Pg(contain_volatile_functions, AsNode(query->jointree));
  return use;
}

// Makes an untranslated scan. PushDown translates its conditions and columns once the whole plan is known.
Plan* MakeScanPlan(PlannerInfo* root, RelOptInfo* rel, CustomPath* path, List* targets, List* restrictions) {
  auto* node = Pg([] { return makeNode(CustomScan); });
  node->scan.scanrelid = rel->relid;
  node->scan.plan.targetlist = targets;
  node->scan.plan.qual = ExpandRowComparisons(Pg(extract_actual_clauses, restrictions, false));
  node->flags = path->flags;
  if (Expr* version = TimeTravelVersionOf(planner_rt_fetch(rel->relid, root)))
    node->custom_exprs = Pg(lappend, NIL, version);
  EnginePlan plan = path->custom_private != NIL ? FromPrivate(path->custom_private) : EnginePlan{};
  plan.rows = RowUseOf(root, rel, plan.rows.files_only);
  plan.table_rows = rel->tuples;
  node->custom_private = ToPrivate(plan);
  node->methods = &untranslated_scan_methods;
  ++scans_planned;
  return &node->scan.plan;
}

constexpr CustomPathMethods kPathMethods = {
    .CustomName = "Iceberg Scan",
    .PlanCustomPath = [](PlannerInfo* root, RelOptInfo* rel, CustomPath* path, List* targets, List* restrictions,
                         List*) {
      return Enter([&] { return MakeScanPlan(root, rel, path, targets, restrictions); });
    }};

}  // namespace

uint64_t ScansPlanned() { return scans_planned; }

Cost CostOfScanPath(const RelOptInfo* rel, const ParamPathInfo* parameters) {
  return CostOfEngineScan(*rel) + cpu_tuple_cost * (parameters != nullptr ? parameters->ppi_rows : rel->rows);
}

Path* NewScanPath(RelOptInfo* rel, ParamPathInfo* parameters, const LookupPath* lookup, bool files_only) {
  auto* custom = Pg([] { return makeNode(CustomPath); });
  custom->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN | CUSTOMPATH_SUPPORT_PROJECTION;
  custom->methods = &kPathMethods;
  if (lookup != nullptr || files_only)
    custom->custom_private = ToPrivate({.rows = {.files_only = files_only},
                                        .lookup = lookup != nullptr ? std::optional(lookup->lookup) : std::nullopt});
  Path& path = custom->path;
  path.pathtype = T_CustomScan;
  path.parent = rel;
  path.pathtarget = rel->reltarget;
  path.param_info = parameters;
  path.rows = parameters != nullptr ? parameters->ppi_rows : rel->rows;
  path.startup_cost = lookup != nullptr ? lookup->startup_cost : kEngineStartupCost;
  path.total_cost = lookup != nullptr ? lookup->total_cost : CostOfScanPath(rel, parameters);
  return &path;
}

// They cannot see this transaction's pending changes.
void KeepFromParallelWorkers(RelOptInfo* rel) {
  rel->consider_parallel = false;
  rel->partial_pathlist = NIL;
  for (Path* path : Each<Path>(rel->pathlist)) path->parallel_safe = false;
}

bool IsCurrentOfScan(const RelOptInfo* rel) {
  return std::ranges::any_of(Each<RestrictInfo>(rel->baserestrictinfo),
                             [](const RestrictInfo* restriction) { return IsA(restriction->clause, CurrentOfExpr); });
}

void ReplaceScanPaths(PlannerInfo* root, RelOptInfo* rel) {
  KeepFromParallelWorkers(rel);
  if (rel->fdwroutine == nullptr && IsCurrentOfScan(rel)) return;  // Only PostgreSQL's own TID scan can run it.
  for (const LookupPath& lookup : FindLookupPaths(root, rel))
    Pg(add_path, rel, NewScanPath(rel, lookup.parameters, &lookup, /*files_only=*/false));
  Pg(add_path, rel,
     NewScanPath(rel, Pg(get_baserel_parampathinfo, root, rel, rel->lateral_relids), nullptr, /*files_only=*/false));
}

}  // namespace firn
