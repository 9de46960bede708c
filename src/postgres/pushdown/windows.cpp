// Nodes: window functions.

#include "common/text.h"
#include "postgres/pushdown/nodes.h"

namespace firn {
namespace {

std::string FrameBound(Node* offset, bool is_unbounded, bool precedes) {
  const char* side = precedes ? "PRECEDING" : "FOLLOWING";
  if (offset == nullptr) return is_unbounded ? std::format("UNBOUNDED {}", side) : "CURRENT ROW";
  const auto* count = FIRN_AS(Const, offset);
  if (count == nullptr || count->constisnull || DatumGetInt64(count->constvalue) < 0 ||
      DatumGetInt64(count->constvalue) > PG_INT32_MAX) {
    throw NotPushable{"a frame offset that is no small constant"};
  }
  return std::format("{} {}", DatumGetInt64(count->constvalue), side);
}

std::string Frame(const WindowAgg& window) {
  const auto has = [&](int option) { return (window.frameOptions & option) != 0; };
  if (has(FRAMEOPTION_EXCLUSION) ||
      (!has(FRAMEOPTION_ROWS) && has(FRAMEOPTION_START_OFFSET | FRAMEOPTION_END_OFFSET))) {
    throw NotPushable{"a frame with EXCLUDE, or with offsets that are not in rows"};
  }
  return std::format(
      " {} BETWEEN {} AND {}", has(FRAMEOPTION_ROWS) ? "ROWS" : "RANGE",
      FrameBound(window.startOffset, has(FRAMEOPTION_START_UNBOUNDED_PRECEDING),
                 !has(FRAMEOPTION_START_OFFSET_FOLLOWING)),
      FrameBound(window.endOffset, has(FRAMEOPTION_END_UNBOUNDED_FOLLOWING), has(FRAMEOPTION_END_OFFSET_PRECEDING)));
}

// The OVER clause. A WindowAgg names its ORDER BY columns but not their directions, which come from the Sort below it.
std::string Over(const WindowAgg& window, const QueryBlock& rows, const std::string& frame) {
  std::vector<std::string> partition;
  for (int i = 0; i < window.partNumCols; ++i) {
    ComparisonOf(window.partOperators[i]);  // Throws for an operator that the engine lacks.
    partition.push_back(
        ComparisonKey(rows.Value(window.partColIdx[i]), window.partCollations[i], /*is_ordered=*/false));
  }
  std::vector<OrderKey> order;
  for (const int column : std::span(window.ordColIdx, window.ordNumCols)) {
    const auto key =
        std::ranges::find(rows.order, rows.Value(column).sql, [](const OrderKey& sorted) { return sorted.value.sql; });
    if (key == rows.order.end()) throw NotPushable{"an order that comes from PostgreSQL"};
    order.push_back(*key);
  }
  return std::format(" OVER ({}{}{}{})", partition.empty() ? "" : "PARTITION BY ", Join(partition, ", "),
                     OrderBy(order), frame);
}

}  // namespace

QueryBlock TranslateWindow(EngineQuery& query, WindowAgg* plan, const Needed& needed) {
  // The planner may have moved a condition such as `row_number() <= 10` into a Run Condition, which no Filter repeats.
  // The top WindowAgg has those of the windows below it too.
  Plan node = plan->plan;
  if (plan->topWindow) node.qual = Pg(list_concat_copy, plan->runConditionOrig, node.qual);
  RequireKnownAggregates(&node, needed);
  const std::string frame = Frame(*plan);
  Needed columns = NeedsOf(&node, needed)[OUTER_VAR];
  columns.insert(plan->partColIdx, plan->partColIdx + plan->partNumCols);
  columns.insert(plan->ordColIdx, plan->ordColIdx + plan->ordNumCols);
  QueryBlock input = TranslatePlan(query, node.lefttree, columns);
  input.RequireFiltered();
  // `row_number() OVER ()` on a sorted subquery relies on the order of its input, which the engine does not keep.
  if (plan->ordNumCols == 0 && query.has_order_by &&
      (input.has_unknown_order || std::cmp_greater(input.order.size(), plan->partNumCols))) {
    throw NotPushable{"a window over the order of its input"};
  }
  query.WrapInSubquery(input);

  Needs outside_calls;
  const std::vector<Node*> calls = FindCalls(
      Pg(list_concat_copy, NeededTargets(&node, needed), node.qual),
      [](const Node* one) { return IsA(one, WindowFunc); }, outside_calls);
  const std::string over = Over(*plan, input, frame);
  QueryBlock rows = input;
  for (size_t i = 0; i < calls.size(); ++i) {
    rows.columns[-static_cast<int>(i) - 1].value =
        Expressions(query, {{OUTER_VAR, &input}}).Window(reinterpret_cast<WindowFunc*>(calls[i]), over);
  }
  query.WrapInSubquery(rows);
  rows.only_passes_rows = false;
  query.is_unrepeatable |= (plan->frameOptions & FRAMEOPTION_ROWS) != 0;

  Expressions expressions(query, {{OUTER_VAR, &rows}});
  for (size_t i = 0; i < calls.size(); ++i) expressions.Provide(calls[i], rows.Value(-static_cast<int>(i) - 1));
  return ApplyQualAndTargets(expressions, &node, needed, rows);
}

}  // namespace firn
