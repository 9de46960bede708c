#include "postgres/executor/fallback.h"

#include "postgres/pushdown/plan_tree.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/pushdown/pushdown.h"

namespace firn {
namespace {

// `node` has taken over the InitPlans of the nodes that it replaced, and may have run them. They must not run twice, so
// they are removed from the fallback plan.
void ShareStateWith(const CustomScanState* node, Plan* plan) {
  List* own = NIL;
  for (SubPlan* subquery : Each<SubPlan>(plan->initPlan)) {
    if (!Pg(list_member, node->ss.ps.plan->initPlan, subquery)) own = Pg(lappend, own, subquery);
  }
  plan->initPlan = own;
  AllowLateStart(plan, node->ss.ps.state);
  for (Plan** child : ChildrenOf(plan)) ShareStateWith(node, *child);
}

}  // namespace

PlanState* StartFallback(CustomScanState* node, int executor_flags) {
  EState* state = node->ss.ps.state;
  const InContext scope(state->es_query_cxt);
  Plan* plan = FallbackPlan(state->es_plannedstmt, reinterpret_cast<CustomScan*>(node->ss.ps.plan));
  ShareStateWith(node, plan);
  // The nodes above count on backward scans and on mark and restore. Our nodes support both, but not all of
  // PostgreSQL's do, so these get a Material.
  if ((executor_flags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK)) != 0 && !IsA(plan, CustomScan))
    plan = PlaceAbove(&Pg([] { return makeNode(Material); })->plan, plan, list_length(plan->targetlist));
  return Pg(ExecInitNode, plan, state, executor_flags);
}

TupleTableSlot* NextOfFallback(CustomScanState* node, PlanState* fallback) {
  TupleTableSlot* row = ExecProcNode(fallback);
  ExecClearTuple(node->ss.ss_ScanTupleSlot);
  if (TupIsNull(row)) return nullptr;
  if (node->ss.ss_currentRelation != nullptr) {
    // WHERE CURRENT OF finds `node`, and takes the TID of its row.
    const TupleTableSlot* scanned = reinterpret_cast<ScanState*>(fallback)->ss_ScanTupleSlot;
    ExecStoreAllNullTuple(node->ss.ss_ScanTupleSlot)->tts_tid = scanned->tts_tid;
    node->ss.ss_ScanTupleSlot->tts_tableOid = scanned->tts_tableOid;
  }
  // The nodes above were set up for a virtual slot.
  return TTS_IS_VIRTUAL(row) ? row : ExecCopySlot(node->ss.ps.ps_ResultTupleSlot, row);
}

}  // namespace firn
