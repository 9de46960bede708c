#include "postgres/pushdown/nodes.h"

#include <tuple>

#include "common/text.h"

namespace firn {
namespace {

using Use = ParameterSpec::Use;

// A node that only filters and projects the rows of `child`, to which its Vars of `varno` refer.
Block PassThrough(EngineQuery& query, Plan* plan, Plan* child, int varno, const Needed& needed) {
  const int known_parameters = list_length(query.parameters);
  const Block rows = child != nullptr ? TranslatePlan(query, child, NeedsOf(plan, needed)[varno])
                                      : Block{"(SELECT 1) " + query.NewAlias()};
  Expressions expressions(query, {{varno, &rows}});
  Block block = rows;
  if (const auto* result = FIRN_AS(Result, plan); result != nullptr && result->resconstantqual != nullptr) {
    // PostgreSQL computes nothing below unless this condition holds.
    for (Expr* parameter : Each<Expr>(query.parameters) | std::views::drop(known_parameters)) {
      if (!query.IsHarmless(parameter)) throw NotPushable{"a value that may be computed only if a condition holds"};
    }
    expressions.Filter(reinterpret_cast<List*>(result->resconstantqual), block);
    block.RequireFiltered();
  }
  return Finish(expressions, plan, needed, std::move(block));
}

Block TranslateSort(EngineQuery& query, Sort* sort, Needed needed) {
  needed.insert(sort->sortColIdx, sort->sortColIdx + sort->numCols);
  Block block = PassThrough(query, &sort->plan, sort->plan.lefttree, OUTER_VAR, needed);
  block.RequireFiltered();
  block.order = OrderOf(*sort, block);
  block.has_unknown_order = false;
  return block;
}

Block TranslateLimit(EngineQuery& query, Limit* limit, const Needed& needed) {
  if (limit->limitOption == LIMIT_OPTION_WITH_TIES) throw NotPushable{"WITH TIES"};
  Block block = PassThrough(query, &limit->plan, limit->plan.lefttree, OUTER_VAR, needed);
  block.RequireFiltered();
  if (block.has_unknown_order && query.has_order_by) throw NotPushable{"an order that comes from PostgreSQL"};
  // PostgreSQL would stop early over an index or over partitions, but not below a sort.
  if (block.only_gathers && block.streamed_rows > 0 && !IsA(limit->plan.lefttree, Sort))
    throw NotPushable{"it stops early in PostgreSQL"};
  std::string clauses = OrderBy(block.order);
  for (const auto& [word, count, use] : {std::tuple(" LIMIT ", limit->limitCount, Use::kLimit),
                                         std::tuple(" OFFSET ", limit->limitOffset, Use::kOffset)}) {
    if (count == nullptr) continue;
    if (!Expressions(query, {}).IsParameter(reinterpret_cast<Expr*>(count))) throw NotPushable{"a count that varies"};
    clauses += word + query.Parameter(reinterpret_cast<Expr*>(count), {{iceberg::Kind::kLong}, use});
  }
  query.Wrap(block, clauses);
  query.is_unstable = true;
  block.only_gathers &= !IsA(limit->plan.lefttree, Sort);
  return block;
}

Block Dispatch(EngineQuery& query, Plan* plan, const Needed& needed) {
  if (CustomScan* scan = AsRawScan(plan)) return TranslateScan(query, scan, needed);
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
    case T_WindowAgg:
      return TranslateWindow(query, reinterpret_cast<WindowAgg*>(plan), needed);
    default:
      throw NotPushable{"the engine has no such step"};
  }
}

// For EXPLAIN: the table's column behind a column of a heap plan, if it is just that.
Expr* TableColumnOf(Plan* plan, int number) {
  auto* var = FIRN_AS(Var, static_cast<TargetEntry*>(list_nth(plan->targetlist, number - 1))->expr);
  if (var == nullptr || !IS_SPECIAL_VARNO(var->varno))
    return IsA(plan, SubqueryScan) || IsA(plan, CteScan) ? nullptr : reinterpret_cast<Expr*>(var);
  return var->varno == OUTER_VAR && !ChildrenOf(plan).empty() ? TableColumnOf(*ChildrenOf(plan)[0], var->varattno)
                                                              : nullptr;
}

// Such rows may never end, and a stream is read to its end.
bool IsRecursive(const PlannedStmt* statement, Plan* plan) {
  if (const auto* cte = FIRN_AS(CteScan, plan)) return IsRecursive(statement, SubplanOf(statement, cte->ctePlanId));
  return IsA(plan, WorkTableScan) ||
         std::ranges::any_of(ChildrenOf(plan), [&](Plan** child) { return IsRecursive(statement, *child); });
}

// A scan of a subquery also has a whole row, as column 0, which no entry of the subquery's target list gives.
void RequireListedColumns(const Needed& needed) {
  if (!needed.empty() && *needed.begin() < 1) throw NotPushable{"a system column or a whole row"};
}

}  // namespace

bool UsesBindings(const EngineQuery& query, const Plan* plan) {
  return std::ranges::any_of(query.bindings,
                             [&](const auto& binding) { return bms_is_member(binding.first, plan->extParam); });
}

Needs NeedsOf(const Plan* plan, const Needed& needed) {
  Needs needs;
  AddNeeds(NeededTargets(plan, needed), needs);
  AddNeeds(plan->qual, needs);
  return needs;
}

Block Finish(Expressions& expressions, Plan* plan, const Needed& needed, Block block) {
  expressions.Filter(plan->qual, block);
  block.columns = expressions.Project(plan->targetlist, needed, block);
  return block;
}

std::string OrderBy(std::span<const OrderKey> keys) {
  std::string clause;
  // DuckDB refuses a bare constant there.
  for (const OrderKey& key : keys)
    clause += key.value.is_null ? "" : (clause.empty() ? " ORDER BY " : ", ") + key.Sql();
  return clause;
}

std::vector<Node*> FindCalls(List* expressions, bool (*test)(const Node*), Needs& others) {
  std::vector<Node*> calls;
  Rewritten(reinterpret_cast<Expr*>(expressions), [&](Node* node) -> Node* {
    if (IsA(node, Var)) AddNeeds(node, others);
    if (!test(node)) return nullptr;
    if (std::ranges::none_of(calls, [&](Node* known) { return Pg(equal, known, node); })) calls.push_back(node);
    return node;
  });
  return calls;
}

Block TranslatePlan(EngineQuery& query, Plan* plan, const Needed& needed) {
  const Deeper deeper(query.depth);
  RequireListedColumns(needed);
  for (SubPlan* init_plan : Each<SubPlan>(plan->initPlan)) {
    if (UsesBindings(query, SubplanOf(query.statement, init_plan->plan_id)))
      throw NotPushable{"a subquery on a value of an outer query"};
    if (std::ranges::count(query.init_plans, init_plan) == 0) query.init_plans.push_back(init_plan);
  }
  for (const TargetEntry* target : Each<TargetEntry>(plan->targetlist)) {
    if (!needed.contains(target->resno) && MustRunOnce(target->expr))
      throw NotPushable{"an unused column that PostgreSQL must compute"};
  }
  return Dispatch(query, plan, needed);
}

Block TranslateInput(EngineQuery& query, Plan* plan, const Needed& needed) {
  return ReadsIceberg(query.statement, plan) ? TranslatePlan(query, plan, needed) : Stream(query, plan, needed);
}

Block Stream(EngineQuery& query, Plan* plan, const Needed& needed) {
  RequireListedColumns(needed);
  if (IsRecursive(query.statement, plan)) throw NotPushable{"the rows of a recursive query"};
  if (UsesBindings(query, plan)) throw NotPushable{"rows that PostgreSQL looks up for each outer row"};
  // These only prepare rows for a join. They keep their child's columns.
  while ((IsA(plan, Hash) || IsA(plan, Material) || IsA(plan, Memoize)) && plan->initPlan == NIL) plan = plan->lefttree;
  if (IsA(plan, Hash)) throw NotPushable{"a subquery of a hash table"};
  RequireEngineTimes(plan->targetlist);
  for (Plan** arm : ChildrenOf(plan)) RequireEngineTimes((*arm)->targetlist);
  const std::string alias = query.NewAlias();
  Block block{.from = std::format("{}({}) {}", protocol::kInputFunction, query.streams.size(), alias),
              .has_unknown_order = !IsA(plan, SeqScan) && !IsA(plan, BitmapHeapScan),
              .streamed_rows = std::max(plan->plan_rows, 1.0),
              .only_gathers = true};
  std::vector<ColumnSpec> columns;
  for (const int number : needed) {
    const Node* expression = AsNode(static_cast<TargetEntry*>(list_nth(plan->targetlist, number - 1))->expr);
    const ColumnSpec spec{static_cast<int32>(columns.size()), number - 1, Pg(exprType, expression),
                          Pg(exprTypmod, expression),         {},         true};
    const Oid type = Pg(getBaseType, spec.type);
    const bool is_known = Pg(get_typtype, type) == TYPTYPE_ENUM ||
                          (type < FirstGenbkiObjectId && Pg(get_typtype, type) == TYPTYPE_BASE && type != ACLITEMOID &&
                           type != PG_NODE_TREEOID && !OidIsValid(Pg(get_element_type, type)));
    if (!is_known) throw NotPushable{"a heap column of type " + TypeNameOf(type)};
    Operand value = Operand::Of(std::format("{}.c{}", alias, columns.size()),
                                Codec::ForEngine(spec.type, spec.typmod, CurrentMemoryContext));
    value.shown = TableColumnOf(plan, number);
    block.columns[number].value = std::move(value);
    columns.push_back(spec);
  }
  query.plan.inputs.push_back(std::move(columns));
  query.streams.push_back(plan);
  return block;
}

}  // namespace firn
