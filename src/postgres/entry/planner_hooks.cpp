#include "postgres/entry/hooks.h"

#include "postgres/pg/support.h"
#include "postgres/planner/catalog_view.h"
#include "postgres/planner/cursors.h"
#include "postgres/planner/lookup_paths.h"
#include "postgres/planner/scan_path.h"
#include "postgres/planner/size_functions.h"
#include "postgres/planner/tiered_paths.h"
#include "postgres/planner/time_travel.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/pushdown/pushdown.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/layout.h"

namespace firn {
namespace {

planner_hook_type previous_planner = nullptr;
get_relation_info_hook_type previous_info_hook = nullptr;
set_rel_pathlist_hook_type previous_scan_hook = nullptr;
create_upper_paths_hook_type previous_upper_hook = nullptr;

uint64_t sorts_planned = 0;
int planned_options = 0;  // Of the innermost statement that is being planned.

// What is marked hot is placed together, so that a statement on heap tables touches few pages of our code.

// Replaces calls of firn.as_of and of the size functions. It runs for every query, so it must be cheap without them.
[[gnu::hot]] bool Rewrite(Node* node, void* reads_history) {
  if (node == nullptr) return false;
  if (IsA(node, Query))
    return query_tree_walker_impl(reinterpret_cast<Query*>(node), Rewrite, reads_history, QTW_EXAMINE_RTES_BEFORE);
  if (auto* entry = FIRN_AS(RangeTblEntry, node)) {
    if (entry->rtekind == RTE_FUNCTION)
      *static_cast<bool*>(reads_history) |= Enter([&] { return ExpandTimeTravel(entry); });
    return false;
  }
  if (auto* call = FIRN_AS(FuncExpr, node); call != nullptr && IsSizeFunction(call))
    Enter([&] { RedirectSizeFunction(call); });
  return expression_tree_walker_impl(node, Rewrite, reads_history);
}

[[gnu::hot]] PlannedStmt* OnPlan(Query* query, const char* text, int options, ParamListInfo parameters) {
  bool reads_history = false;
  Rewrite(AsNode(query), &reads_history);
  const uint64_t scans_before = ScansPlanned();
  const int outer_options = std::exchange(planned_options, options);
  const uint64_t sorts_before = sorts_planned;
  const auto plan = [&] {
    return (previous_planner != nullptr ? previous_planner : standard_planner)(query, text, options, parameters);
  };
  PlannedStmt* planned = reads_history ? Enter([&] { return PlanWithTimeTravel(plan); }) : plan();
  planned_options = outer_options;
  if (ScansPlanned() == scans_before) return planned;
  Enter([&] {
    MarkCursorScans(planned, options);
    PushDown(planned, /*has_order_by=*/sorts_planned != sorts_before);
  });
  return planned;
}

[[gnu::hot]] void OnRelationInfo(PlannerInfo* root, Oid relid, bool is_parent, RelOptInfo* rel) {
  if (previous_info_hook != nullptr) previous_info_hook(root, relid, is_parent, rel);
  if (!HasMetIceberg() || !Enter([&] { return IsIceberg(relid); })) return;
  if (!Enter([&] { return IsTiered(OpenRelation(relid, NoLock).get()); })) HideIndexScans(rel);
  rel->rel_parallel_workers = 0;  // Nor can a parallel worker help to build an index.
  // A read of the past is marked with TABLESAMPLE. Old rows may break the keys and NOT NULL constraints of today.
  if (planner_rt_fetch(rel->relid, root)->tablesample == nullptr) return;
  rel->indexlist = NIL;
  ForgetNotNullColumns(rel);
}

[[gnu::hot]] void OnScanPaths(PlannerInfo* root, RelOptInfo* rel, Index index, RangeTblEntry* table) {
  if (previous_scan_hook != nullptr) previous_scan_hook(root, rel, index, table);
  if (table->relid == RelationRelationId) Enter([&] { FlushIfTableIsNamed(root, rel); });
  const bool is_stored = table->relkind == RELKIND_RELATION || table->relkind == RELKIND_MATVIEW;
  if (!HasMetIceberg() || table->rtekind != RTE_RELATION || !is_stored || table->inh || is_dummy_rel(rel)) return;
  Enter([&] {
    if (!IsIceberg(table->relid)) return;
    TimeTravelVersionOf(table);
    if (ScansHeapApart(root, rel, (planned_options & CURSOR_OPT_FAST_PLAN) != 0))
      return AppendArchiveToPaths(root, rel);
    HideIndexScans(rel);
    ReplaceScanPaths(root, rel);
    AddPathForNewestFirst(root, rel);
  });
}

[[gnu::hot]] void OnUpperPaths(PlannerInfo* root, UpperRelationKind step, RelOptInfo* input, RelOptInfo* output,
                               void* extra) {
  if (previous_upper_hook != nullptr) previous_upper_hook(root, step, input, output, extra);
  // min and max may become ORDER BY with LIMIT 1.
  if (root->parse->sortClause != NIL || root->minmax_aggs != NIL) ++sorts_planned;
}

}  // namespace

void InstallPlannerHooks() {
  previous_planner = std::exchange(planner_hook, OnPlan);
  previous_info_hook = std::exchange(get_relation_info_hook, OnRelationInfo);
  previous_scan_hook = std::exchange(set_rel_pathlist_hook, OnScanPaths);
  previous_upper_hook = std::exchange(create_upper_paths_hook, OnUpperPaths);
}

}  // namespace firn
