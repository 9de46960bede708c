#pragma once

// DuckDB sorts by keys of bytes, and a collation of the C library's has none that can be trusted. So such text is
// sorted by `pg_collation_rank(text, collation)`: its place among all the texts that reach the same step of the plan. A
// step of ours below that one holds the rows back until it has seen and sorted those texts.

#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/logical_operator.hpp>
#include "engine/functions/collator.h"

namespace duckdb {
class ExtensionLoader;
}

namespace firn::engine {

inline constexpr char kTextRankFunction[] = "pg_collation_rank";

inline bool IsCallOf(const duckdb::Expression& expression, const char* function) {
  return expression.GetExpressionClass() == duckdb::ExpressionClass::BOUND_FUNCTION &&
         expression.Cast<duckdb::BoundFunctionExpression>().Function().GetName() == function;
}

// For a call of that function, or of pg_collation_key.
const Collator& CollatorOfCall(duckdb::ClientContext& context, const duckdb::BoundFunctionExpression& call);

void RegisterTextRank(duckdb::ExtensionLoader& loader);

// Adds those steps to an optimized plan.
void AddRankingSteps(duckdb::ClientContext& context, duckdb::LogicalOperator& plan);

}  // namespace firn::engine
