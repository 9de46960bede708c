// Nodes: window functions.

#include "common/text.h"
#include "postgres/pushdown/nodes.h"

namespace firn {
namespace {

std::string Bound(Node* offset, bool is_unbounded, bool precedes) {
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
      Bound(window.startOffset, has(FRAMEOPTION_START_UNBOUNDED_PRECEDING), !has(FRAMEOPTION_START_OFFSET_FOLLOWING)),
      Bound(window.endOffset, has(FRAMEOPTION_END_UNBOUNDED_FOLLOWING), has(FRAMEOPTION_END_OFFSET_PRECEDING)));
}

// The node names its ordering columns, and the sort below it has their directions.
std::string Over(const WindowAgg& window, const Block& rows) {
  std::vector<std::string> partition;
  for (int i = 0; i < window.partNumCols; ++i) {
    ComparisonOf(window.partOperators[i]);
    partition.push_back(KeyOf(rows.Value(window.partColIdx[i]), window.partCollations[i], /*is_ordered=*/false));
  }
  std::vector<OrderKey> order;
  for (const int column : std::span(window.ordColIdx, window.ordNumCols)) {
    const auto key =
        std::ranges::find(rows.order, rows.Value(column).sql, [](const OrderKey& sorted) { return sorted.value.sql; });
    if (key == rows.order.end()) throw NotPushable{"an order that comes from PostgreSQL"};
    order.push_back(*key);
  }
  return std::format(" OVER ({}{}{}{})", partition.empty() ? "" : "PARTITION BY ", Join(partition, ", "),
                     OrderBy(order), Frame(window));
}

}  // namespace

Block TranslateWindow(EngineQuery& query, WindowAgg* plan, const Needed& needed) {
  // The top window has the conditions by which it, or one below, may stop early.
  Plan node = plan->plan;
  if (plan->topWindow) node.qual = Pg(list_concat_copy, plan->runConditionOrig, node.qual);
  Needed columns = NeedsOf(&node, needed)[OUTER_VAR];
  columns.insert(plan->partColIdx, plan->partColIdx + plan->partNumCols);
  columns.insert(plan->ordColIdx, plan->ordColIdx + plan->ordNumCols);
  Block input = TranslatePlan(query, node.lefttree, columns);
  input.RequireFiltered();
  // People number the rows of a sorted subquery with an empty window.
  if (plan->ordNumCols == 0 && query.has_order_by &&
      (input.has_unknown_order || std::cmp_greater(input.order.size(), plan->partNumCols))) {
    throw NotPushable{"a window over the order of its input"};
  }
  query.Wrap(input);

  Needs bare;
  const std::vector<Node*> calls = FindCalls(
      Pg(list_concat_copy, NeededTargets(&node, needed), node.qual),
      [](const Node* one) { return IsA(one, WindowFunc); }, bare);
  const std::string over = Over(*plan, input);
  Block rows = input;
  for (size_t i = 0; i < calls.size(); ++i) {
    rows.columns[-static_cast<int>(i) - 1].value =
        Expressions(query, {{OUTER_VAR, &input}}).Window(reinterpret_cast<WindowFunc*>(calls[i]), over);
  }
  query.Wrap(rows);
  rows.only_gathers = false;
  query.is_unstable |= (plan->frameOptions & FRAMEOPTION_ROWS) != 0;

  Expressions expressions(query, {{OUTER_VAR, &rows}});
  for (size_t i = 0; i < calls.size(); ++i) expressions.Provide(calls[i], rows.Value(-static_cast<int>(i) - 1));
  return Finish(expressions, &node, needed, rows);
}

}  // namespace firn
