#include "postgres/planner/hooks.h"

#include "postgres/bridge/guard.h"
#include "postgres/planner/pushdown_path.h"
#include "postgres/planner/scan_path.h"
#include "postgres/table/access_method.h"

namespace firn {
namespace {

set_rel_pathlist_hook_type previous_scan_hook = nullptr;
create_upper_paths_hook_type previous_upper_hook = nullptr;

void OnScanPaths(PlannerInfo* root, RelOptInfo* rel, Index index, RangeTblEntry* table) {
  if (previous_scan_hook != nullptr) previous_scan_hook(root, rel, index, table);
  if (table->rtekind != RTE_RELATION || table->relkind != RELKIND_RELATION || table->inh || is_dummy_rel(rel)) return;
  Enter([&] {
    if (!IsIceberg(table->relid)) return;
    if (table->tablesample != nullptr) RefuseTableSample();
    ReplaceScanPaths(root, rel);
  });
}

// PostgreSQL would only say that no unique index matches, and none can be made.
void RefuseConflictKey(const Query* query) {
  const OnConflictExpr* conflict = query->onConflict;
  if (conflict == nullptr || (conflict->arbiterElems == NIL && !OidIsValid(conflict->constraint)) ||
      !IsIceberg(rt_fetch(query->resultRelation, query->rtable)->relid)) {
    return;
  }
  throw Error(
      sqlstate::kFeatureNotSupported, "ON CONFLICT with a key is not supported on Iceberg tables",
      "They have no unique indexes to find a conflict with.",
      "Use MERGE INTO target USING (VALUES (...)) AS new (key, value) ON target.key = new.key "
      "WHEN MATCHED THEN UPDATE SET value = new.value WHEN NOT MATCHED THEN INSERT VALUES (new.key, new.value).");
}

void OnUpperPaths(PlannerInfo* root, UpperRelationKind step, RelOptInfo* input, RelOptInfo* output, void* extra) {
  if (previous_upper_hook != nullptr) previous_upper_hook(root, step, input, output, extra);
  Enter([&] {
    RefuseConflictKey(root->parse);
    ConsiderPushdown(root, step, input, output);
  });
}

}  // namespace

void InstallPlannerHooks() {
  previous_scan_hook = std::exchange(set_rel_pathlist_hook, OnScanPaths);
  previous_upper_hook = std::exchange(create_upper_paths_hook, OnUpperPaths);
}

}  // namespace firn
