#pragma once

// ORDER BY with LIMIT returns few of its rows, so it pays to do little for the others.

#include <duckdb/planner/logical_operator.hpp>

namespace firn::engine {

// Changes each Top-N of an optimized plan. What is only in the select list is computed above it. If it sorts text under
// a linguistic collation, a filter below it drops each row that enough others are known to precede: to compare two
// texts is much quicker than to make a sort key or a rank.
void SpeedUpTopN(duckdb::ClientContext& context, duckdb::unique_ptr<duckdb::LogicalOperator>& plan);

}  // namespace firn::engine
