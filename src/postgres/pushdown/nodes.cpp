#include "postgres/pushdown/nodes.h"

#include <tuple>

#include "common/text.h"
#include "postgres/pushdown/metadata_shortcuts.h"

namespace firn {
namespace {

using Use = ParameterSpec::Use;

// A node that only filters and projects the rows of `child`, to which its Vars of `varno` refer.
QueryBlock PassThrough(EngineQuery& query, Plan* plan, Plan* child, int varno, const Needed& needed) {
  const int known_parameters = list_length(query.parameters);
  const QueryBlock rows = child != nullptr ? TranslatePlan(query, child, NeedsOf(plan, needed)[varno])
                                           : QueryBlock{"(SELECT 1) " + query.NewAlias()};
  Expressions expressions(query, {{varno, &rows}});
  QueryBlock block = rows;
  if (const auto* result = FIRN_AS(Result, plan); result != nullptr && result->resconstantqual != nullptr) {
    // PostgreSQL runs nothing below a Result whose One-Time Filter is false, but our parameters are always evaluated.
    for (Expr* parameter : Each<Expr>(query.parameters) | std::views::drop(known_parameters)) {
      if (!query.IsSafeToEvaluateEarly(parameter))
        throw NotPushable{"a value that may be computed only if a condition holds"};
    }
    expressions.Filter(reinterpret_cast<List*>(result->resconstantqual), block);
    block.RequireFiltered();
  }
  return ApplyQualAndTargets(expressions, plan, needed, std::move(block));
}

QueryBlock TranslateSort(EngineQuery& query, Sort* sort, Needed needed) {
  needed.insert(sort->sortColIdx, sort->sortColIdx + sort->numCols);
  QueryBlock block = PassThrough(query, &sort->plan, sort->plan.lefttree, OUTER_VAR, needed);
  block.RequireFiltered();
  block.order = OrderOf(*sort, block);
  block.has_unknown_order = false;
  return block;
}

QueryBlock TranslateLimit(EngineQuery& query, Limit* limit, const Needed& needed) {
  if (limit->limitOption == LIMIT_OPTION_WITH_TIES) throw NotPushable{"WITH TIES"};
  const size_t first_scan = query.plan.scans.size();
  QueryBlock block = PassThrough(query, &limit->plan, limit->plan.lefttree, OUTER_VAR, needed);
  block.RequireFiltered();
  if (block.has_unknown_order && query.has_order_by) throw NotPushable{"an order that comes from PostgreSQL"};
  // The engine gets a streamed input whole, whereas PostgreSQL's Limit stops reading early, unless it is over a Sort.
  if (block.only_passes_rows && block.streamed_rows > 0 && !IsA(limit->plan.lefttree, Sort))
    throw NotPushable{"it stops early in PostgreSQL"};
  std::string clauses = OrderBy(block.order);
  std::vector<int32> counts;
  for (const auto& [word, count, use] : {std::tuple(" LIMIT ", limit->limitCount, Use::kLimit),
                                         std::tuple(" OFFSET ", limit->limitOffset, Use::kOffset)}) {
    if (count == nullptr) continue;
    if (!Expressions(query, {}).IsParameter(reinterpret_cast<Expr*>(count))) throw NotPushable{"a count that varies"};
    clauses +=
        word + query.Parameter(reinterpret_cast<Expr*>(count), {{iceberg::Kind::kLong}, use}, &counts.emplace_back());
  }
  if (const auto order = limit->limitCount != nullptr ? OrderByBounds(query, limit->plan.lefttree) : std::nullopt)
    query.plan.scans.at(first_scan).first_rows = {*order, counts};
  query.WrapInSubquery(block, clauses);
  query.is_unrepeatable = true;
  block.only_passes_rows &= !IsA(limit->plan.lefttree, Sort);
  return block;
}

QueryBlock Dispatch(EngineQuery& query, Plan* plan, const Needed& needed) {
  if (CustomScan* scan = AsUntranslatedScan(plan)) return TranslateScan(query, scan, needed);
  switch (nodeTag(plan)) {
    case T_Hash:
    case T_Material:
    case T_Memoize:
    case T_Result:
      return PassThrough(query, plan, plan->lefttree, OUTER_VAR, needed);
    case T_SubqueryScan:
      return PassThrough(query, plan, reinterpret_cast<SubqueryScan*>(plan)->subplan,
                         static_cast<int>(reinterpret_cast<Scan*>(plan)->scanrelid), needed);
    case T_CteScan:
      return TranslateCte(query, reinterpret_cast<CteScan*>(plan), needed);
    case T_Sort:
    case T_IncrementalSort:
      return TranslateSort(query, reinterpret_cast<Sort*>(plan), needed);
    case T_Limit:
      return TranslateLimit(query, reinterpret_cast<Limit*>(plan), needed);
    case T_NestLoop:
    case T_HashJoin:
    case T_MergeJoin:
      return TranslateJoin(query, plan, needed);
    case T_Append:
    case T_MergeAppend:
      return TranslateAppend(query, plan, needed);
    case T_SetOp:
      return TranslateSetOp(query, reinterpret_cast<SetOp*>(plan), needed);
    case T_Agg:
    case T_Group:
      return TranslateGrouping(query, plan, needed);
    case T_Unique:
      return TranslateUnique(query, reinterpret_cast<Unique*>(plan), needed);
    case T_ProjectSet:
      return TranslateProjectSet(query, plan, needed);
    case T_FunctionScan:
      return TranslateFunctionScan(query, reinterpret_cast<FunctionScan*>(plan), needed);
    case T_WindowAgg:
      return TranslateWindow(query, reinterpret_cast<WindowAgg*>(plan), needed);
    default:
      throw NotPushable{"the engine has no such step"};
  }
}

// For EXPLAIN: the table's column behind a column of a heap plan, if it is just that.
Expr* TableColumnOf(Plan* plan, int number) {
  auto* var = FIRN_AS(Var, static_cast<TargetEntry*>(list_nth(plan->targetlist, number - 1))->expr);
  if (var == nullptr) return nullptr;
  if (!IS_SPECIAL_VARNO(var->varno))
    return IsA(plan, SubqueryScan) || IsA(plan, CteScan) ? nullptr : reinterpret_cast<Expr*>(var);
  if (var->varno != OUTER_VAR || ChildrenOf(plan).empty()) return nullptr;
  return TableColumnOf(*ChildrenOf(plan)[0], var->varattno);
}

bool OnlyScansFunctions(Plan* plan) {
  const std::vector<Plan**> children = ChildrenOf(plan);
  return children.empty() ? IsA(plan, FunctionScan)
                          : std::ranges::all_of(children, [](Plan** child) { return OnlyScansFunctions(*child); });
}

// A recursive query may never end, and rely on a LIMIT above it. A streamed input is always read to its end.
bool IsRecursive(const PlannedStmt* statement, Plan* plan) {
  if (const auto* cte = FIRN_AS(CteScan, plan)) return IsRecursive(statement, SubplanOf(statement, cte->ctePlanId));
  return IsA(plan, WorkTableScan) ||
         std::ranges::any_of(ChildrenOf(plan), [&](Plan** child) { return IsRecursive(statement, *child); });
}

// A constant that any step below puts into a column may arrive at the top.
void RequireStreamableTimes(const PlannedStmt* statement, Plan* plan) {
  Pg(check_stack_depth);
  RequireEngineTimes(plan->targetlist);
  if (const auto* values = FIRN_AS(ValuesScan, plan)) RequireEngineTimes(values->values_lists);
  if (const auto* cte = FIRN_AS(CteScan, plan)) RequireStreamableTimes(statement, SubplanOf(statement, cte->ctePlanId));
  for (Plan** child : ChildrenOf(plan)) RequireStreamableTimes(statement, *child);
}

// A Var over a subquery may be a whole-row reference (attribute 0), which no entry of the subquery's target list gives.
void RequireListedColumns(const Needed& needed) {
  if (!needed.empty() && *needed.begin() < 1) throw NotPushable{"a system column or a whole row"};
}

}  // namespace

bool IsCorrelated(const EngineQuery& query, const Plan* plan) {
  return std::ranges::any_of(query.bindings,
                             [&](const auto& binding) { return bms_is_member(binding.first, plan->extParam); });
}

Needs NeedsOf(const Plan* plan, const Needed& needed) {
  Needs needs;
  AddNeeds(NeededTargets(plan, needed), needs);
  AddNeeds(plan->qual, needs);
  return needs;
}

QueryBlock ApplyQualAndTargets(Expressions& expressions, Plan* plan, const Needed& needed, QueryBlock block) {
  expressions.Filter(plan->qual, block);
  block.columns = expressions.Project(plan->targetlist, needed, block);
  return block;
}

std::string OrderBy(std::span<const OrderKey> keys) {
  std::string clause;
  for (const OrderKey& key : keys) {
    if (key.value.is_null) continue;  // DuckDB refuses a bare constant in ORDER BY.
    clause += clause.empty() ? " ORDER BY " : ", ";
    clause += key.Sql();
  }
  return clause;
}

std::vector<Node*> FindCalls(List* expressions, bool (*test)(const Node*), Needs& others) {
  std::vector<Node*> calls;
  MutateExpression(reinterpret_cast<Expr*>(expressions), [&](Node* node) -> Node* {
    if (IsA(node, Var)) AddNeeds(node, others);
    if (!test(node)) return nullptr;
    if (std::ranges::none_of(calls, [&](Node* known) { return Pg(equal, known, node); })) calls.push_back(node);
    return node;
  });
  return calls;
}

QueryBlock TranslatePlan(EngineQuery& query, Plan* plan, const Needed& needed) {
  const NestingLevel level(query.depth);
  RequireListedColumns(needed);
  for (SubPlan* init_plan : Each<SubPlan>(plan->initPlan)) {
    if (IsCorrelated(query, SubplanOf(query.statement, init_plan->plan_id)))
      throw NotPushable{"a subquery on a value of an outer query"};
    if (std::ranges::count(query.init_plans, init_plan) == 0) query.init_plans.push_back(init_plan);
  }
  for (const TargetEntry* target : Each<TargetEntry>(plan->targetlist)) {
    if (!needed.contains(target->resno) && IsVolatileOrHasSubPlan(target->expr))
      throw NotPushable{"an unused column that PostgreSQL must compute"};
  }
  query.outer_rows = std::max(query.outer_rows, plan->plan_rows);
  return Dispatch(query, plan, needed);
}

QueryBlock TranslateInput(EngineQuery& query, Plan* plan, const Needed& needed) {
  const bool is_for_engine =
      ReadsIceberg(query.statement, plan) || (IsCorrelated(query, plan) && OnlyScansFunctions(plan));
  return is_for_engine ? TranslatePlan(query, plan, needed) : StreamFromPostgres(query, plan, needed);
}

QueryBlock StreamFromPostgres(EngineQuery& query, Plan* plan, const Needed& needed) {
  RequireListedColumns(needed);
  if (IsRecursive(query.statement, plan)) throw NotPushable{"the rows of a recursive query"};
  if (IsCorrelated(query, plan)) throw NotPushable{"rows that PostgreSQL looks up for each outer row"};
  // These only prepare rows for a join. They keep their child's columns.
  while ((IsA(plan, Hash) || IsA(plan, Material) || IsA(plan, Memoize)) && plan->initPlan == NIL) plan = plan->lefttree;
  if (IsA(plan, Hash)) throw NotPushable{"a subquery of a hash table"};
  RequireStreamableTimes(query.statement, plan);
  const std::string alias = query.NewAlias();
  QueryBlock block{.from = std::format("{}({}) {}", protocol::kInputFunction, query.streams.size(), alias),
                   .has_unknown_order = !IsPlainHeapScan(plan) && !IsA(plan, BitmapHeapScan),
                   .streamed_rows = std::max(plan->plan_rows, 1.0),
                   .only_passes_rows = true};
  std::vector<ColumnSpec> columns;
  for (const int number : needed) {
    const Node* expression = AsNode(static_cast<TargetEntry*>(list_nth(plan->targetlist, number - 1))->expr);
    const ColumnSpec spec{.column = static_cast<int32>(columns.size()),
                          .slot_index = number - 1,
                          .type = Pg(exprType, expression),
                          .typmod = Pg(exprTypmod, expression),
                          .is_for_engine = true};
    if (!CrossesUnchanged(spec.type))
      throw NotPushable{"a heap column of type " + TypeNameOf(Pg(getBaseType, spec.type))};
    Operand value = Operand::Of(std::format("{}.c{}", alias, columns.size()),
                                Codec::ForEngine(spec.type, spec.typmod, CurrentMemoryContext));
    value.explain_expr = TableColumnOf(plan, number);
    block.columns[number].value = std::move(value);
    columns.push_back(spec);
  }
  query.plan.inputs.push_back(std::move(columns));
  query.streams.push_back(plan);
  return block;
}

}  // namespace firn
