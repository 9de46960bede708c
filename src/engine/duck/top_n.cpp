#include "engine/duck/top_n.h"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/function/create_sort_key.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/filter/table_filter_functions.hpp>
#include <duckdb/planner/operator/logical_projection.hpp>
#include <duckdb/planner/operator/logical_top_n.hpp>

#include "engine/duck/added_step.h"
#include "engine/duck/text_ranks.h"
#include "engine/functions/registry.h"

namespace firn::engine {
namespace {

using OwnedExpression = duckdb::unique_ptr<duckdb::Expression>;

// Each thread of the filter keeps the keys of as many rows as the Top-N takes, up to this size.
constexpr size_t kMaxKeptKeyBytes = 4 << 20;

bool IsCollatedKey(const duckdb::Expression& key) {
  return IsCallOf(key, kTextRankFunction) || IsCallOf(key, "pg_collation_key");
}

struct FilterKey {
  duckdb::OrderModifiers order;
  const Collator* collator = nullptr;  // Without one, values are compared by DuckDB's sort keys.
};

// The best rows that one thread has seen, as a heap with the worst of them on top.
class BestRows {
 public:
  using Row = std::vector<std::optional<std::string>>;

  BestRows(const std::vector<FilterKey>& keys, size_t count) : keys_(keys), count_(count) {}

  // Returns false if `count` rows are known that are as good. `value(i)` gives the row's key i.
  bool Offer(const auto& value) {
    if (IsFull() && !Precedes(value, rows_.front())) return false;
    const auto precedes = [&](const Row& a, const Row& b) {
      return Precedes([&](size_t i) -> const auto& { return a[i]; }, b);
    };
    size_t bytes = 0;
    for (size_t i = 0; i < keys_.size(); ++i) bytes += sizeof(Row::value_type) + value(i).value_or("").size();
    if (bytes > kMaxKeptKeyBytes / count_) return true;
    if (IsFull()) {
      std::ranges::pop_heap(rows_, precedes);
    } else {
      rows_.emplace_back(keys_.size());
    }
    for (size_t i = 0; i < keys_.size(); ++i) rows_.back()[i] = value(i);
    std::ranges::push_heap(rows_, precedes);
    return true;
  }

  bool IsFull() const { return rows_.size() == count_; }
  const Row& worst() const { return rows_.front(); }

 private:
  bool Precedes(const auto& value, const Row& other) const {
    for (size_t i = 0; i < keys_.size(); ++i) {
      const FilterKey& key = keys_[i];
      const std::optional<std::string_view> a = value(i);
      const std::optional<std::string_view> b = other[i];
      if (a == b) continue;
      if (!a || !b) return !a == (key.order.null_type == duckdb::OrderByNullType::NULLS_FIRST);
      if (key.collator == nullptr) return a < b;
      return (key.collator->Compare(*a, *b) < 0) == (key.order.order_type == duckdb::OrderType::ASCENDING);
    }
    return false;
  }

  const std::vector<FilterKey>& keys_;
  const size_t count_;
  std::vector<Row> rows_;
};

struct TopNFilter {
  std::vector<FilterKey> keys;
  size_t count = 0;
  // The Top-N's own, by which scans skip rows. It may see no row until all have been scanned, so this step sets it too.
  duckdb::shared_ptr<duckdb::DynamicFilterData> scan_filter;
};

class PhysicalTopNFilter : public duckdb::PhysicalOperator {
 public:
  PhysicalTopNFilter(duckdb::PhysicalPlan& plan, PhysicalOperator& input, duckdb::vector<OwnedExpression> values,
                     TopNFilter filter)
      : PhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, input.types, input.estimated_cardinality),
        values_(std::move(values)),
        filter_(std::move(filter)) {
    children.push_back(input);
  }

  std::string GetName() const override { return "TOP_N_FILTER"; }
  bool ParallelOperator() const override { return true; }
  duckdb::unique_ptr<duckdb::OperatorState> GetOperatorState(duckdb::ExecutionContext& context) const override {
    return duckdb::make_uniq<State>(context.client, *this);
  }

  duckdb::OperatorResultType Execute(duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& input,
                                     duckdb::DataChunk& output, duckdb::GlobalOperatorState& /*shared*/,
                                     duckdb::OperatorState& own) const override {
    auto& state = own.Cast<State>();
    const std::vector<Reader<std::string_view>> keys = KeysOf(input, state);
    duckdb::SelectionVector kept(input.size());
    duckdb::idx_t count = 0;
    KeepingErrors([&] {
      for (duckdb::idx_t row = 0; row < input.size(); ++row) {
        const auto value = [&](size_t i) { return keys[i].Has(row) ? std::optional(keys[i].At(row)) : std::nullopt; };
        if (state.best.Offer(value)) kept.set_index(count++, row);
      }
    });
    if (count > 0) output.Slice(input, kept, count);
    if (count > 0 && filter_.scan_filter && state.best.IsFull()) TellScans(state.best.worst()[0].value());
    return duckdb::OperatorResultType::NEED_MORE_INPUT;
  }

 private:
  struct State : duckdb::OperatorState {
    State(duckdb::ClientContext& context, const PhysicalTopNFilter& step)
        : executor(context, step.values_), best(step.filter_.keys, step.filter_.count) {
      duckdb::vector<duckdb::LogicalType> value_types;
      for (const OwnedExpression& value : step.values_) value_types.push_back(value->GetReturnType());
      values.Initialize(context, value_types);
      sort_keys.Initialize(context, duckdb::vector<duckdb::LogicalType>(value_types.size(), duckdb::LogicalType::BLOB));
    }

    duckdb::ExpressionExecutor executor;
    duckdb::DataChunk values;
    duckdb::DataChunk sort_keys;
    BestRows best;
  };

  std::vector<Reader<std::string_view>> KeysOf(duckdb::DataChunk& input, State& state) const {
    state.values.Reset();
    state.sort_keys.Reset();
    state.executor.Execute(input, state.values);
    std::vector<Reader<std::string_view>> keys;
    keys.reserve(values_.size());
    for (size_t i = 0; i < values_.size(); ++i) {
      const FilterKey& key = filter_.keys[i];
      if (key.collator == nullptr)
        duckdb::CreateSortKeyHelpers::CreateSortKey(state.values.data[i], input.size(), key.order,
                                                    state.sort_keys.data[i]);
      keys.emplace_back(key.collator == nullptr ? state.sort_keys.data[i] : state.values.data[i]);
    }
    return keys;
  }

  void TellScans(const std::string& first_key) const {
    duckdb::Vector bound(values_[0]->GetReturnType(), 1);
    duckdb::CreateSortKeyHelpers::DecodeSortKey(first_key, bound, 0, filter_.keys[0].order);
    filter_.scan_filter->SetValue(bound.GetValue(0));
  }

  const duckdb::vector<OwnedExpression> values_;
  const TopNFilter filter_;
};

class LogicalTopNFilter : public AddedStep {
 public:
  LogicalTopNFilter(duckdb::ClientContext& context, duckdb::LogicalTopN& top)
      : AddedStep(std::move(top.children[0])), filter_{{}, top.limit + top.offset, top.dynamic_filter} {
    for (const duckdb::BoundOrderByNode& order : top.orders) {
      FilterKey& key = filter_.keys.emplace_back(FilterKey{{order.type, order.null_order}});
      const duckdb::Expression* value = order.expression.get();
      if (IsCollatedKey(*value)) {
        const auto& call = value->Cast<duckdb::BoundFunctionExpression>();
        key.collator = &CollatorOfCall(context, call);
        value = call.GetChildren()[0].get();
      }
      expressions.push_back(value->Copy());
    }
  }

  std::string GetName() const override { return "TOP_N_FILTER"; }
  duckdb::PhysicalOperator& CreatePlan(duckdb::ClientContext& /*context*/,
                                       duckdb::PhysicalPlanGenerator& planner) override {
    return planner.Make<PhysicalTopNFilter>(planner.CreatePlan(*children[0]), std::move(expressions), filter_);
  }

 private:
  TopNFilter filter_;
};

// The places in `key` that name a column.
std::vector<OwnedExpression*> ColumnsIn(OwnedExpression& key) {
  std::vector<OwnedExpression*> places;
  duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundColumnRefExpression>(
      key, [&](duckdb::BoundColumnRefExpression& /*column*/, OwnedExpression& place) { places.push_back(&place); });
  return places;
}

// Swaps a Top-N with the projection below it, whose expressions its keys then compute for themselves. Returns false,
// having done nothing, if a key would compute one several times.
bool LiftProjection(duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
  auto& top = plan->Cast<duckdb::LogicalTopN>();
  if (top.children[0]->type != duckdb::LogicalOperatorType::LOGICAL_PROJECTION) return false;
  auto& projection = top.children[0]->Cast<duckdb::LogicalProjection>();
  const auto definition_of = [&](const OwnedExpression* place) -> const duckdb::Expression& {
    return *projection.expressions[(*place)->Cast<duckdb::BoundColumnRefExpression>().Binding().column_index];
  };
  const auto is_computed = [&](const OwnedExpression* place) {
    return definition_of(place).GetExpressionClass() != duckdb::ExpressionClass::BOUND_COLUMN_REF;
  };
  std::vector<OwnedExpression*> places;
  for (duckdb::BoundOrderByNode& order : top.orders) {
    const std::vector<OwnedExpression*> own = ColumnsIn(order.expression);
    if (own.size() > 1 && std::ranges::any_of(own, is_computed)) return false;
    places.insert(places.end(), own.begin(), own.end());
  }
  for (OwnedExpression* place : places) *place = definition_of(place).Copy();
  // Nothing but the Top-N uses such a key.
  for (OwnedExpression& definition : projection.expressions) {
    if (IsCollatedKey(*definition))
      definition = duckdb::make_uniq<duckdb::BoundConstantExpression>(duckdb::Value(definition->GetReturnType()));
  }
  duckdb::unique_ptr<duckdb::LogicalOperator> lifted = std::move(top.children[0]);
  top.children[0] = std::move(lifted->children[0]);
  lifted->SetEstimatedCardinality(top.estimated_cardinality);
  lifted->children[0] = std::move(plan);
  plan = std::move(lifted);
  return true;
}

}  // namespace

void SpeedUpTopN(duckdb::ClientContext& context, duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
  if (plan->type == duckdb::LogicalOperatorType::LOGICAL_TOP_N && !LiftProjection(plan)) {
    auto& top = plan->Cast<duckdb::LogicalTopN>();
    const auto is_collated = [](const duckdb::BoundOrderByNode& order) { return IsCollatedKey(*order.expression); };
    if (top.limit > 0 && std::ranges::any_of(top.orders, is_collated))
      top.children[0] = duckdb::make_uniq<LogicalTopNFilter>(context, top);
  }
  for (auto& child : plan->children) SpeedUpTopN(context, child);
}

}  // namespace firn::engine
