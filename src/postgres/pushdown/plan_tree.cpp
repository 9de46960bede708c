#include "postgres/pushdown/plan_tree.h"

#include <algorithm>

#include "postgres/pushdown/scan_methods.h"

namespace firn {
namespace {

bool MayOverflow(const Aggref* call) {
  const std::string_view name = get_func_name(call->aggfnoid);
  const Oid type = call->aggtype;
  return name != "min" && name != "max" &&
         (type == FLOAT4OID || type == FLOAT8OID || type == INTERVALOID || type == MONEYOID);
}

bool CannotFail(List* expressions) {
  return !AnyNode(expressions, [](Node* node) {
    if (const auto* call = FIRN_AS(OpExpr, node)) return !get_func_leakproof(call->opfuncid);
    if (const auto* call = FIRN_AS(Aggref, node)) return call->aggfnoid >= FirstGenbkiObjectId || MayOverflow(call);
    return !IsA(node, List) && !IsA(node, TargetEntry) && !IsA(node, Var) && !IsA(node, Const) &&
           !IsA(node, BoolExpr) && !IsA(node, NullTest) && !IsA(node, RelabelType) && !IsA(node, SortGroupClause);
  });
}

// Conservative: true only for a few simple kinds of node.
bool CannotFail(Plan* plan) {
  const auto* result = FIRN_AS(Result, plan);
  const bool is_plain = AsUntranslatedScan(plan) != nullptr || IsPlainHeapScan(plan) || IsA(plan, Agg) ||
                        IsA(plan, Append) || (result != nullptr && result->resconstantqual == nullptr);
  return is_plain && CannotFail(plan->targetlist) && CannotFail(plan->qual) &&
         std::ranges::all_of(ChildrenOf(plan), [](Plan** child) { return CannotFail(*child); });
}

}  // namespace

std::vector<Plan**> ChildrenOf(Plan* plan) {
  List* list = NIL;
  if (const auto* append = FIRN_AS(Append, plan)) list = append->appendplans;
  if (const auto* merge = FIRN_AS(MergeAppend, plan)) list = merge->mergeplans;
  if (const auto* custom = FIRN_AS(CustomScan, plan)) list = custom->custom_plans;
  std::vector<Plan**> children;
  children.reserve(list_length(list));
  for (Plan** child : {&plan->lefttree, &plan->righttree}) {
    if (*child != nullptr) children.push_back(child);
  }
  if (auto* scan = FIRN_AS(SubqueryScan, plan)) children.push_back(&scan->subplan);

  for (int i = 0; i < list_length(list); ++i)
    children.push_back(reinterpret_cast<Plan**>(&list->elements[i].ptr_value));
  return children;
}

CustomScan* AsUntranslatedScan(Plan* plan) {
  auto* scan = FIRN_AS(CustomScan, plan);
  return scan != nullptr && scan->methods == &untranslated_scan_methods ? scan : nullptr;
}

Plan* SubplanOf(const PlannedStmt* statement, int plan_id) {
  return static_cast<Plan*>(list_nth(statement->subplans, plan_id - 1));
}

bool ReadsIceberg(const PlannedStmt* statement, Plan* plan) {
  if (stack_is_too_deep()) Pg(check_stack_depth);
  if (const auto* cte = FIRN_AS(CteScan, plan)) return ReadsIceberg(statement, SubplanOf(statement, cte->ctePlanId));
  return AsUntranslatedScan(plan) != nullptr ||
         std::ranges::any_of(ChildrenOf(plan), [&](Plan** child) { return ReadsIceberg(statement, *child); });
}

bool HasOneRowAtMost(const Plan* plan) {
  const auto* aggregate = FIRN_AS(Agg, plan);
  const auto* limit = FIRN_AS(Limit, plan);
  const auto* count = limit != nullptr ? FIRN_AS(Const, limit->limitCount) : nullptr;
  return (IsA(plan, Result) && plan->lefttree == nullptr) ||
         (aggregate != nullptr && aggregate->aggstrategy == AGG_PLAIN && aggregate->groupingSets == NIL) ||
         (count != nullptr && !count->constisnull && DatumGetInt64(count->constvalue) <= 1);
}

std::vector<Plan*> AllNodes(const PlannedStmt* statement) {
  constexpr size_t kNodesOfSmallPlan = 16;
  std::vector<Plan*> nodes;
  nodes.reserve(kNodesOfSmallPlan);
  nodes.push_back(statement->planTree);

  std::ranges::copy_if(Each<Plan>(statement->subplans), std::back_inserter(nodes),
                       [](const Plan* plan) { return plan != nullptr; });
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (Plan** child : ChildrenOf(nodes[i])) nodes.push_back(*child);
  }
  return nodes;
}

std::set<int> UnsafeInitPlanParams(const PlannedStmt* statement) {
  std::set<int> unsafe;
  for (const Plan* node : AllNodes(statement)) {
    for (const SubPlan* subquery : Each<SubPlan>(node->initPlan)) {
      Plan* plan = SubplanOf(statement, subquery->plan_id);
      if ((subquery->subLinkType == EXISTS_SUBLINK || HasOneRowAtMost(plan)) && CannotFail(plan)) continue;
      for (int i = 0; i < list_length(subquery->setParam); ++i) unsafe.insert(list_nth_int(subquery->setParam, i));
    }
  }
  return unsafe;
}

bool IsVolatileOrHasSubPlan(Expr* expression) {
  return Pg(contain_volatile_functions, AsNode(expression)) || Pg(contain_subplans, AsNode(expression));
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

Expr* MutateExpression(Expr* expression, const std::function<Node*(Node*)>& replace) {
  struct Mutator {
    static Node* Visit(Node* node, void* context) {
      Node* replacement = node == nullptr ? nullptr : (*static_cast<std::function<Node*(Node*)>*>(context))(node);
      return replacement != nullptr ? replacement : expression_tree_mutator_impl(node, Visit, context);
    }
  };
  return reinterpret_cast<Expr*>(Pg(Mutator::Visit, AsNode(expression), static_cast<void*>(AsNode(&replace))));
}

bool IsNullConstant(const Expr* expression) {
  return IsA(expression, Const) && reinterpret_cast<const Const*>(expression)->constisnull;
}

Plan* PlaceAbove(Plan* parent, Plan* child, int count) {
  const NodeTag tag = nodeTag(parent);
  *parent = *child;
  parent->type = tag;
  parent->lefttree = child;
  parent->righttree = nullptr;
  parent->targetlist = parent->qual = parent->initPlan = NIL;
  for (TargetEntry* entry : Each<TargetEntry>(child->targetlist) | std::views::take(count)) {
    TargetEntry* copy = Pg(flatCopyTargetEntry, entry);
    if (!IsNullConstant(entry->expr)) copy->expr = &OuterVar(entry)->xpr;
    parent->targetlist = Pg(lappend, parent->targetlist, copy);
  }
  return parent;
}

CustomScan* NewNodeInPlaceOf(const Plan* plan, const CustomScanMethods& methods) {
  auto* node = Pg([] { return makeNode(CustomScan); });
  Plan& own = node->scan.plan;
  own = *plan;
  own.type = T_CustomScan;
  own.lefttree = own.righttree = nullptr;
  own.targetlist = own.qual = own.initPlan = NIL;
  own.parallel_aware = own.parallel_safe = own.async_capable = false;
  node->methods = &methods;
  return node;
}

Var* OuterVar(const TargetEntry* entry) {
  return Pg(makeVarFromTargetEntry, OUTER_VAR, const_cast<TargetEntry*>(entry));
}

}  // namespace firn
