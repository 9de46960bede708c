#include "postgres/executor/fallback.h"

#include <algorithm>
#include <set>

#include "postgres/pushdown/plan_tree.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/pushdown/pushdown.h"
#include "postgres/pushdown/scan_methods.h"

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

// A node's expressions besides its target list and its filter. None for a kind of node that is not known to be without
// effects.
std::optional<std::vector<const void*>> OtherExpressionsOf(Plan* plan) {
  using Found = std::vector<const void*>;
  if (const auto* scan = FIRN_AS(IndexScan, plan)) return Found{scan->indexqualorig, scan->indexorderbyorig};
  if (const auto* scan = FIRN_AS(IndexOnlyScan, plan)) return Found{scan->indexqual, scan->indexorderby};
  if (const auto* scan = FIRN_AS(BitmapHeapScan, plan)) return Found{scan->bitmapqualorig};
  if (const auto* scan = FIRN_AS(TidRangeScan, plan)) return Found{scan->tidrangequals};
  if (const auto* scan = FIRN_AS(ValuesScan, plan)) return Found{scan->values_lists};
  if (const auto* scan = FIRN_AS(FunctionScan, plan)) return Found{scan->functions};
  if (const auto* join = FIRN_AS(NestLoop, plan)) return Found{join->join.joinqual};
  if (const auto* join = FIRN_AS(HashJoin, plan)) return Found{join->join.joinqual, join->hashclauses};
  if (const auto* join = FIRN_AS(MergeJoin, plan)) return Found{join->join.joinqual, join->mergeclauses};
  if (const auto* result = FIRN_AS(Result, plan)) return Found{result->resconstantqual};
  if (const auto* limit = FIRN_AS(Limit, plan)) return Found{limit->limitCount, limit->limitOffset};
  static const std::set<NodeTag> plain = {T_SeqScan,  T_BitmapIndexScan, T_BitmapAnd, T_BitmapOr,        T_SubqueryScan,
                                          T_Append,   T_MergeAppend,     T_Gather,    T_GatherMerge,     T_Hash,
                                          T_Material, T_Memoize,         T_Sort,      T_IncrementalSort, T_Agg,
                                          T_Group,    T_Unique};
  return plain.contains(nodeTag(plan)) ? std::optional(Found{}) : std::nullopt;
}

}  // namespace

bool OnlyReads(Plan* node) {
  std::optional<std::vector<const void*>> expressions = OtherExpressionsOf(node);
  if (const auto* scan = FIRN_AS(CustomScan, node);
      scan != nullptr && (scan->methods == &table_scan_methods || scan->methods == &query_pushdown_methods)) {
    expressions.emplace(1, scan->custom_exprs);
  }
  if (IsA(node, CteScan)) expressions.emplace();
  if (!expressions) return false;
  expressions->insert(expressions->end(), {node->targetlist, node->qual});
  return std::ranges::none_of(*expressions,
                              [](const void* some) { return Pg(contain_volatile_functions, AsNode(some)); });
}

bool MayRunTwice(Plan* input) {
  Pg(check_stack_depth);
  auto expressions = OtherExpressionsOf(input);
  if (!expressions || input->initPlan != NIL) return false;
  expressions->insert(expressions->end(), {input->targetlist, input->qual});
  const auto has_effects = [](const void* some) {
    return IsVolatileOrHasSubPlan(reinterpret_cast<Expr*>(AsNode(some)));
  };
  return std::ranges::none_of(*expressions, has_effects) &&
         std::ranges::all_of(ChildrenOf(input), [](Plan** child) { return MayRunTwice(*child); });
}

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
