#include "postgres/pushdown/plan_effects.h"

#include <algorithm>
#include <set>

#include "postgres/pushdown/plan_tree.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/pushdown/scan_methods.h"

namespace firn {
namespace {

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

// Whether none of the node's own, of which `others` are those beside its targets and filter, is volatile or a subquery.
bool HasPlainExpressions(const Plan* plan, std::vector<const void*> others) {
  others.insert(others.end(), {plan->targetlist, plan->qual});
  return plan->initPlan == NIL && std::ranges::none_of(others, [](const void* some) {
           return IsVolatileOrHasSubPlan(reinterpret_cast<Expr*>(AsNode(some)));
         });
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
  const auto expressions = OtherExpressionsOf(input);
  return expressions && HasPlainExpressions(input, *expressions) &&
         std::ranges::all_of(ChildrenOf(input), [](Plan** child) { return MayRunTwice(*child); });
}

bool GivesSameRowsTwice(Plan* plan) {
  Pg(check_stack_depth);
  // These choose among rows, or add floats up in the order in which they come.
  const bool may_differ = IsA(plan, Limit) || IsA(plan, Unique) || IsA(plan, Agg) || IsA(plan, Group);
  // A copy would share these with the plan, which may be in the middle of its own run.
  const bool has_shared_state =
      (IsA(plan, NestLoop) && reinterpret_cast<NestLoop*>(plan)->nestParams != NIL) ||
      ((IsA(plan, Append) || IsA(plan, MergeAppend)) && PruneLike(Pg([] { return makeNode(Append); }), plan));
  std::optional<std::vector<const void*>> expressions = OtherExpressionsOf(plan);
  if (const CustomScan* scan = AsUntranslatedScan(plan)) expressions.emplace(1, scan->custom_exprs);
  if (IsA(plan, CteScan)) expressions.emplace();
  return !may_differ && !has_shared_state && expressions && HasPlainExpressions(plan, *expressions) &&
         std::ranges::all_of(ChildrenOf(plan), [](Plan** child) { return GivesSameRowsTwice(*child); });
}

}  // namespace firn
