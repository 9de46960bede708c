#include "engine/duck/top_n_repair.h"

#include <algorithm>
#include <duckdb/planner/operator/logical_aggregate.hpp>
#include <duckdb/planner/operator/logical_comparison_join.hpp>
#include <duckdb/planner/operator/logical_top_n.hpp>

namespace firn::engine {
namespace {

using duckdb::LogicalOperatorType;

// Whether a row that a scan leaves out can make or change a row of NULLs: an unmatched row of a join, or a subtotal.
bool MakesRowsOfNulls(const duckdb::LogicalOperator& step) {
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

}  // namespace

void KeepRowsBelowNullsFirst(duckdb::LogicalOperator& step) {
  for (const auto& child : step.children) KeepRowsBelowNullsFirst(*child);
  if (step.type != LogicalOperatorType::LOGICAL_TOP_N) return;
  auto& top = step.Cast<duckdb::LogicalTopN>();
  if (top.orders[0].null_order == duckdb::OrderByNullType::NULLS_FIRST && MakesRowsOfNulls(top))
    top.dynamic_filter = nullptr;
}

}  // namespace firn::engine
