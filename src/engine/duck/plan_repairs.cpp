#include "engine/duck/plan_repairs.h"

#include <algorithm>
#include <duckdb/common/vector/dictionary_vector.hpp>
#include <duckdb/execution/physical_operator.hpp>
#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/logical_operator_visitor.hpp>
#include <duckdb/planner/operator/logical_aggregate.hpp>
#include <duckdb/planner/operator/logical_comparison_join.hpp>
#include <duckdb/planner/operator/logical_extension_operator.hpp>
#include <duckdb/planner/operator/logical_top_n.hpp>
#include <ranges>
#include "engine/duck/added_step.h"

namespace firn::engine {
namespace {

using duckdb::DictionaryEntry;
using duckdb::LogicalOperator;
using duckdb::LogicalOperatorType;

void MarkCalls(duckdb::Expression& expression) {
  duckdb::ExpressionIterator::EnumerateChildren(expression, [](duckdb::Expression& part) { MarkCalls(part); });
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION) return;
  auto& call = expression.Cast<duckdb::BoundFunctionExpression>();
  const auto can_fail = [](const auto& argument) { return argument->CanThrow(); };
  // With SPECIAL_HANDLING the function is called with the NULLs, as it already is when only some rows have them.
  if (std::ranges::any_of(call.GetChildren() | std::views::drop(1), can_fail))
    call.FunctionMutable().SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
}

// When a function's argument is NULL for a whole chunk of rows, DuckDB skips the arguments after it. PostgreSQL
// computes them all, so an error would come or go with the way that rows fall into chunks. This has them computed.
void ComputeArgumentsAfterNulls(LogicalOperator& plan) {
  for (const auto& child : plan.children) ComputeArgumentsAfterNulls(*child);
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      plan, [](duckdb::unique_ptr<duckdb::Expression>* expression) { MarkCalls(**expression); });
}

// Whether a row that a scan leaves out can make or change a row of NULLs: an unmatched row of a join, or a subtotal.
bool MakesRowsOfNulls(const LogicalOperator& step) {
  if (step.type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN &&
      duckdb::IsRightOuterJoin(step.Cast<duckdb::LogicalComparisonJoin>().join_type)) {
    return true;
  }
  if (step.type == LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY &&
      step.Cast<duckdb::LogicalAggregate>().grouping_sets.size() > 1) {
    return true;
  }
  return std::ranges::any_of(step.children, [](const auto& child) { return MakesRowsOfNulls(*child); });
}

// For ORDER BY with LIMIT, DuckDB's Top-N operator sets a dynamic filter, by which the scans below it skip rows that
// sort after those it already has. An outer join or a subtotal in between then produces wrong rows with a NULL sort
// key, and NULLS FIRST puts those in the result. So the operator loses its filter, which then skips nothing.
void KeepRowsBelowNullsFirst(LogicalOperator& step) {
  for (const auto& child : step.children) KeepRowsBelowNullsFirst(*child);
  if (step.type != LogicalOperatorType::LOGICAL_TOP_N) return;
  auto& top = step.Cast<duckdb::LogicalTopN>();
  if (top.orders[0].null_order == duckdb::OrderByNullType::NULLS_FIRST && MakesRowsOfNulls(top))
    top.dynamic_filter = nullptr;
}

// A hash join with a small build side gives that side's columns as indexes into a "global" dictionary. Operators
// further up rely on getting that dictionary with every chunk, and fail when a CASE, a cross product or a spill in
// between gives them plain values. This passes on the same rows with dictionaries that make no such promise.
class PhysicalLocalDictionaries : public duckdb::PhysicalOperator {
 public:
  PhysicalLocalDictionaries(duckdb::PhysicalPlan& plan, PhysicalOperator& join)
      : PhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, join.types, join.estimated_cardinality) {
    children.push_back(join);
  }

  std::string GetName() const override { return kLocalDictionariesStep; }
  bool ParallelOperator() const override { return true; }

  duckdb::unique_ptr<duckdb::OperatorState> GetOperatorState(duckdb::ExecutionContext& /*context*/) const override {
    auto state = duckdb::make_uniq<State>();
    state->dictionaries.resize(types.size());
    return state;
  }

  duckdb::OperatorResultType Execute(duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& input,
                                     duckdb::DataChunk& output, duckdb::GlobalOperatorState& /*shared*/,
                                     duckdb::OperatorState& state) const override {
    output.Reference(input);
    for (size_t i = 0; i < types.size(); ++i) {
      const duckdb::Vector& column = input.data[i];
      if (!duckdb::DictionaryVector::IsGlobalDictionary(column)) continue;
      auto& local = state.Cast<State>().dictionaries[i];
      if (!local || local->id != duckdb::DictionaryVector::DictionaryId(column)) {
        local = duckdb::make_buffer<DictionaryEntry>(duckdb::Vector::Ref(duckdb::DictionaryVector::Child(column)));
        local->id = duckdb::DictionaryVector::DictionaryId(column);
      }
      output.data[i].Dictionary(local, duckdb::DictionaryVector::SelVector(column), input.size());
    }
    return duckdb::OperatorResultType::NEED_MORE_INPUT;
  }

 private:
  // Kept from chunk to chunk, since a dictionary caches the hashes of its values.
  struct State : duckdb::OperatorState {
    std::vector<duckdb::buffer_ptr<DictionaryEntry>> dictionaries;
  };
};

class LogicalLocalDictionaries : public AddedStep {
 public:
  using AddedStep::AddedStep;

  std::string GetName() const override { return kLocalDictionariesStep; }
  duckdb::PhysicalOperator& CreatePlan(duckdb::ClientContext& /*context*/,
                                       duckdb::PhysicalPlanGenerator& planner) override {
    return planner.Make<PhysicalLocalDictionaries>(planner.CreatePlan(*children[0]));
  }
};

bool IsRange(const duckdb::JoinCondition& condition) {
  using enum duckdb::ExpressionType;
  const auto ranges = {COMPARE_LESSTHAN, COMPARE_LESSTHANOREQUALTO, COMPARE_GREATERTHAN, COMPARE_GREATERTHANOREQUALTO};
  return condition.IsComparison() && std::ranges::count(ranges, condition.GetComparisonType()) > 0;
}

// DuckDB's join on two inequalities (IEJoin) filters its pairs first by any further comparisons, and then by arbitrary
// expressions. If it has both, it marks the wrong rows as matched, which matters unless it is an inner join. So every
// condition after the first two inequalities is turned into an arbitrary expression.
void KeepTwoComparisons(duckdb::LogicalComparisonJoin& join) {
  if (join.join_type == duckdb::JoinType::INNER ||
      std::ranges::all_of(join.conditions, &duckdb::JoinCondition::IsComparison)) {
    return;
  }
  std::ranges::stable_partition(join.conditions, IsRange);
  for (size_t i = 2; i < join.conditions.size(); ++i)
    join.conditions[i] = duckdb::JoinCondition(duckdb::JoinCondition::CreateExpression(std::move(join.conditions[i])));
  join.filter_pushdown = nullptr;  // It refers to conditions by index, and they have been reordered.
}

// The mark join for a correlated `x = ANY (subquery)` has the correlation conditions first, and then the comparison. It
// tells false from NULL for each outer row only if `mark_types` lists exactly the correlation conditions' types. For a
// subquery with a volatile function DuckDB lists more, so the list is rebuilt.
void ListOuterKeys(duckdb::LogicalComparisonJoin& join) {
  const auto is_outer_key = [](const duckdb::JoinCondition& condition) {
    return condition.IsComparison() &&
           condition.GetComparisonType() == duckdb::ExpressionType::COMPARE_NOT_DISTINCT_FROM;
  };
  const auto comparison = std::ranges::find_if_not(join.conditions, is_outer_key);
  if (join.mark_types.empty() || join.conditions.end() - comparison != 1) return;
  join.mark_types.clear();
  for (auto key = join.conditions.begin(); key != comparison; ++key)
    join.mark_types.push_back(key->GetLHS().GetReturnType());
}

void RepairJoins(duckdb::unique_ptr<LogicalOperator>& plan) {
  for (auto& child : plan->children) RepairJoins(child);
  if (plan->type != duckdb::LogicalOperatorType::LOGICAL_COMPARISON_JOIN &&
      plan->type != duckdb::LogicalOperatorType::LOGICAL_DELIM_JOIN) {
    return;
  }
  auto& join = plan->Cast<duckdb::LogicalComparisonJoin>();
  if (join.join_type == duckdb::JoinType::MARK) ListOuterKeys(join);
  duckdb::idx_t ranges = 0;
  if (join.HasEquality(ranges)) {
    plan = duckdb::make_uniq<LogicalLocalDictionaries>(std::move(plan));
  } else if (ranges >= 2) {
    KeepTwoComparisons(join);
  }
}

}  // namespace

void RepairPlan(duckdb::unique_ptr<LogicalOperator>& plan) {
  ComputeArgumentsAfterNulls(*plan);
  KeepRowsBelowNullsFirst(*plan);
  RepairJoins(plan);
}

}  // namespace firn::engine
