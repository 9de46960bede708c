#include "postgres/planner/cursors.h"

#include "postgres/pg/support.h"
#include "postgres/pushdown/engine_plan.h"
#include "postgres/pushdown/plan_tree.h"

namespace firn {
namespace {

// Like AsUntranslatedScan, but null for a scan of firn.as_of, since an old version's rows have no TIDs.
CustomScan* AsScanOfPresentRows(Plan* plan) {
  CustomScan* scan = AsUntranslatedScan(plan);
  return scan != nullptr && scan->custom_exprs == NIL ? scan : nullptr;
}

void MarkAsCursor(CustomScan* scan) {
  EnginePlan plan = FromPrivate(scan->custom_private);
  plan.rows.is_cursor = true;
  scan->custom_private = ToPrivate(plan);
}

// With FOR UPDATE or FOR SHARE, the TID comes from the row mark, whatever sorts and joins lie between.
void MarkLockedScans(const PlannedStmt* statement) {
  for (Plan* plan : AllNodes(statement)) {
    CustomScan* scan = AsScanOfPresentRows(plan);
    if (scan == nullptr) continue;
    for (const PlanRowMark* mark : Each<PlanRowMark>(statement->rowMarks)) {
      if (mark->rti == scan->scan.scanrelid && RowMarkRequiresRowShareLock(mark->markType)) MarkAsCursor(scan);
    }
  }
}

bool UsesCtid(const CustomScan* node) {
  Needs needs;
  AddNeeds(node->scan.plan.targetlist, needs);
  AddNeeds(node->scan.plan.qual, needs);
  return needs[static_cast<int>(node->scan.scanrelid)].contains(SelfItemPointerAttributeNumber);
}

// Without a locking clause the TID comes from the scan itself, which execCurrentOf looks for below these nodes only.
void MarkReachableScans(Plan* plan, bool is_declared) {
  Pg(check_stack_depth);
  CustomScan* scan = AsScanOfPresentRows(plan);
  if (scan != nullptr && (is_declared || UsesCtid(scan))) MarkAsCursor(scan);
  if (!IsA(plan, Append) && !IsA(plan, Result) && !IsA(plan, Limit) && !IsA(plan, SubqueryScan)) return;
  for (Plan** child : ChildrenOf(plan)) MarkReachableScans(*child, is_declared);
}

}  // namespace

void MarkCursorScans(PlannedStmt* statement, int options) {
  if (statement->commandType != CMD_SELECT) return;
  if (statement->rowMarks != NIL) {
    MarkLockedScans(statement);
    return;
  }
  // Any query may be run through a named portal, but only DECLARE and PL/pgSQL's OPEN tell the planner so. Numbering
  // rows on a mere chance would cost too much, so other queries are marked only if they use ctid anyway.
  MarkReachableScans(statement->planTree, /*is_declared=*/(options & CURSOR_OPT_FAST_PLAN) != 0);
}

}  // namespace firn
