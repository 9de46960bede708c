#include "postgres/pushdown/plan_tree.h"

#include <algorithm>

#include "postgres/executor/scan_node.h"

namespace firn {

std::vector<Plan**> ChildrenOf(Plan* plan) {
  std::vector<Plan**> children;
  for (Plan** child : {&plan->lefttree, &plan->righttree}) {
    if (*child != nullptr) children.push_back(child);
  }
  if (auto* scan = FIRN_AS(SubqueryScan, plan)) children.push_back(&scan->subplan);
  List* list = IsA(plan, Append)        ? reinterpret_cast<Append*>(plan)->appendplans
               : IsA(plan, MergeAppend) ? reinterpret_cast<MergeAppend*>(plan)->mergeplans
               : IsA(plan, CustomScan)  ? reinterpret_cast<CustomScan*>(plan)->custom_plans
                                        : NIL;
  for (int i = 0; i < list_length(list); ++i)
    children.push_back(reinterpret_cast<Plan**>(&list->elements[i].ptr_value));
  return children;
}

CustomScan* AsRawScan(Plan* plan) {
  auto* scan = FIRN_AS(CustomScan, plan);
  return scan != nullptr && scan->methods == &kRawScanMethods ? scan : nullptr;
}

Plan* SubplanOf(const PlannedStmt* statement, int plan_id) {
  return static_cast<Plan*>(list_nth(statement->subplans, plan_id - 1));
}

bool ReadsIceberg(const PlannedStmt* statement, Plan* plan) {
  Pg(check_stack_depth);
  if (const auto* cte = FIRN_AS(CteScan, plan)) return ReadsIceberg(statement, SubplanOf(statement, cte->ctePlanId));
  return AsRawScan(plan) != nullptr ||
         std::ranges::any_of(ChildrenOf(plan), [&](Plan** child) { return ReadsIceberg(statement, *child); });
}

void AddNeeds(const void* expressions, Needs& needs) {
  AnyNode(expressions, [&](Node* node) {
    if (const auto* var = FIRN_AS(Var, node)) needs[var->varno].insert(var->varattno);
    return false;
  });
}

List* NeededTargets(const Plan* plan, const std::set<int>& needed) {
  List* expressions = NIL;
  for (const TargetEntry* entry : Each<TargetEntry>(plan->targetlist)) {
    if (needed.contains(entry->resno)) expressions = Pg(lappend, expressions, entry->expr);
  }
  return expressions;
}

std::set<int> AllColumns(const Plan* plan) {
  const auto numbers = std::views::iota(1, list_length(plan->targetlist) + 1);
  return {numbers.begin(), numbers.end()};
}

Expr* Rewritten(Expr* expression, const std::function<Node*(Node*)>& replace) {
  struct Mutator {
    static Node* Visit(Node* node, void* context) {
      Node* replacement = node == nullptr ? nullptr : (*static_cast<std::function<Node*(Node*)>*>(context))(node);
      return replacement != nullptr ? replacement : expression_tree_mutator_impl(node, Visit, context);
    }
  };
  return reinterpret_cast<Expr*>(Pg(Mutator::Visit, AsNode(expression), static_cast<void*>(AsNode(&replace))));
}

Var* OuterVar(const TargetEntry* entry) {
  return Pg(makeVarFromTargetEntry, OUTER_VAR, const_cast<TargetEntry*>(entry));
}

}  // namespace firn
