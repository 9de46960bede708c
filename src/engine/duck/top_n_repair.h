#pragma once

#include <duckdb/planner/logical_operator.hpp>

namespace firn::engine {

// A sort with a limit tells the scans below it to skip what sorts after the rows that it has so far. Rows of NULLs that
// come of this are wrong, and with NULLS FIRST they are in the result. A filter that is never set skips nothing.
void KeepRowsBelowNullsFirst(duckdb::LogicalOperator& step);

}  // namespace firn::engine
