#pragma once

// DuckDB has bugs, in joins, Top-N and the evaluation of arguments, that no setting avoids.
// tests/sql/test_duckdb_workarounds.py shows each on DuckDB alone, and fails once a release has fixed it.

#include <duckdb/planner/logical_operator.hpp>

namespace firn::engine {

// Changes an optimized plan so that it triggers none of those bugs.
void RepairPlan(duckdb::unique_ptr<duckdb::LogicalOperator>& plan);

// The name of an operator that RepairPlan adds above hash joins. ExplainQuery hides it from users.
inline constexpr char kLocalDictionariesStep[] = "LOCAL_DICTIONARIES";

}  // namespace firn::engine
