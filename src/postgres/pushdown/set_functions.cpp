// Nodes: unnest and the other functions that return the elements of a list as rows.

#include <format>

#include "postgres/pushdown/nodes.h"

namespace firn {
namespace {

// Temporary columns of a block.
constexpr int kElementColumn = -1;
constexpr int kOrdinalColumn = -2;

// Repeats each row of `rows` for each element of the scan's function, whose arguments may be `query.bindings`. With
// `keeps_row`, a row with no element gets one of NULLs. Returns the scan's columns, which are in the same subquery.
std::map<int, Column> ExpandRows(EngineQuery& query, QueryBlock& rows, const FunctionScan* scan, bool keeps_row) {
  const auto* function = static_cast<RangeTblFunction*>(linitial(scan->functions));
  if (list_length(scan->functions) > 1) throw NotPushable{"ROWS FROM with several functions"};
  const auto [list, element] = Expressions(query, {}).ListOfRows(reinterpret_cast<Expr*>(function->funcexpr));
  rows.columns[kElementColumn].value = list;
  query.WrapInSubquery(rows);
  const std::string values = rows.Value(kElementColumn).sql;
  rows.columns[kElementColumn].value = element.With("unnest(" + values + ")");
  if (scan->funcordinality)
    rows.columns[kOrdinalColumn].value = Operand::Of("unnest(generate_series(1, len(" + values + ")))", INT8OID);
  // Several unnests go in step, and the shorter ones give NULLs.
  if (keeps_row) rows.columns[0].value = Operand::Of("unnest([TRUE])", BOOLOID);
  rows.order.clear();
  query.WrapInSubquery(rows);
  rows.has_unknown_order = true;  // The elements have one.
  std::map<int, Column> columns = {{1, rows.columns.at(kElementColumn)}};
  if (scan->funcordinality) columns[2] = rows.columns.at(kOrdinalColumn);
  return columns;
}

QueryBlock ScanElements(EngineQuery& query, FunctionScan* scan, const Needed& needed, const QueryBlock& elements) {
  Expressions expressions(query, {{static_cast<int>(scan->scan.scanrelid), &elements}});
  return ApplyQualAndTargets(expressions, &scan->scan.plan, needed, elements);
}

}  // namespace

std::pair<Operand, Operand> Expressions::ListOfRows(Expr* expression) {
  const auto* function = FIRN_AS(FuncExpr, expression);
  if (function == nullptr) throw NotPushable{"this kind of expression in FROM"};
  const Call call{function->funcid, function->args, function->funcresulttype, function->inputcollid};
  const Allowed* allowed = FindAllowed(call.function);
  if (allowed == nullptr || allowed->kind != Allowed::Kind::kSet) throw call.Refusal();
  const Operand whole = Translate(call.Argument(0));
  if (whole.storage == Storage::kJsonb) return {FillTemplate(call, *allowed, {whole}), Operand::Of("", call.result)};
  if (whole.storage != Storage::kArray || whole.origin) throw call.Refusal();
  const Codec element = Codec::For(whole.base_type, whole.typmod, CurrentMemoryContext).members.at(0);
  if (element.storage == Storage::kComposite || element.storage == Storage::kArray) throw call.Refusal();
  return {whole, Operand::Of("", element)};
}

QueryBlock TranslateProjectSet(EngineQuery& query, Plan* plan, const Needed& needed) {
  const auto returns_set = [](const TargetEntry* target) { return Pg(expression_returns_set, AsNode(target->expr)); };
  Needed computed = needed;  // Each function decides how many rows there are, whether its values are needed or not.
  Needed plain;
  for (const TargetEntry* target : Each<TargetEntry>(plan->targetlist)) {
    if (returns_set(target)) computed.insert(target->resno);
    if (!returns_set(target) && needed.contains(target->resno)) plain.insert(target->resno);
  }
  const QueryBlock input = TranslatePlan(query, plan->lefttree, NeedsOf(plan, computed)[OUTER_VAR]);
  input.RequireFiltered();
  Expressions expressions(query, {{OUTER_VAR, &input}});
  QueryBlock rows = input;
  rows.columns = expressions.Project(plan->targetlist, plain, rows);
  for (const TargetEntry* target : Each<TargetEntry>(plan->targetlist) | std::views::filter(returns_set)) {
    const auto [list, element] = expressions.ListOfRows(target->expr);
    rows.columns[target->resno].value = element.With("unnest(" + list.sql + ")");
  }
  rows.order.clear();
  query.WrapInSubquery(rows);
  rows.has_unknown_order = true;
  rows.only_passes_rows = true;  // If nothing reduces the rows again, it is quicker to send them as lists.
  return rows;
}

QueryBlock TranslateFunctionScan(EngineQuery& query, FunctionScan* scan, const Needed& needed) {
  QueryBlock rows{"(SELECT 1) " + query.NewAlias()};
  rows.columns = ExpandRows(query, rows, scan, /*keeps_row=*/false);
  // DuckDB runs a correlated subquery once for lists that are equal but for the sign of a zero.
  if (rows.Value(1).type.IsFloating()) throw NotPushable{"the floats of an outer query's array"};
  return ScanElements(query, scan, needed, rows);
}

std::optional<QueryBlock> TranslateJoinWithFunction(EngineQuery& query, Plan* plan, const Needed& needed) {
  const auto* loop = FIRN_AS(NestLoop, plan);
  if (loop == nullptr || loop->nestParams == NIL || !ReadsIceberg(query.statement, plan->lefttree)) return std::nullopt;
  Plan* inner = IsA(plan->righttree, Memoize) ? plan->righttree->lefttree : plan->righttree;
  auto* scan = FIRN_AS(FunctionScan, inner);
  if (scan == nullptr || inner->initPlan != NIL || plan->righttree->initPlan != NIL) return std::nullopt;
  const auto is_var = [](const TargetEntry* target) { return IsA(target->expr, Var); };
  const bool keeps_row = loop->join.jointype == JOIN_LEFT && loop->join.joinqual == NIL && inner->qual == NIL &&
                         std::ranges::all_of(Each<TargetEntry>(inner->targetlist), is_var);
  if (loop->join.jointype != JOIN_INNER && !keeps_row) return std::nullopt;

  Needs needs = NeedsOf(plan, needed);
  AddNeeds(loop->join.joinqual, needs);
  for (const NestLoopParam* lookup : Each<NestLoopParam>(loop->nestParams)) AddNeeds(lookup->paramval, needs);
  QueryBlock outer = TranslatePlan(query, plan->lefttree, needs[OUTER_VAR]);
  outer.RequireFiltered();
  const AtExit unbind([&query, before = query.bindings]() mutable { query.bindings = std::move(before); });
  const auto bind = [&] {
    for (const NestLoopParam* lookup : Each<NestLoopParam>(loop->nestParams))
      query.bindings[lookup->paramno] = outer.Value(lookup->paramval->varattno);
  };
  bind();
  std::map<int, Column> columns = ExpandRows(query, outer, scan, keeps_row);
  bind();
  QueryBlock elements = outer;
  elements.columns = std::move(columns);
  elements = ScanElements(query, scan, needs[INNER_VAR], elements);
  Expressions expressions(query, {{OUTER_VAR, &outer}, {INNER_VAR, &elements}});
  QueryBlock block = elements;
  expressions.Filter(loop->join.joinqual, block);
  block.only_passes_rows = block.where.empty();
  return ApplyQualAndTargets(expressions, plan, needed, std::move(block));
}

}  // namespace firn
