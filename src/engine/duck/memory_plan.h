#pragma once

#include <duckdb/planner/logical_operator.hpp>

namespace firn::engine {

// Has the physical plan changed, once DuckDB has chosen its operators, so that it keeps to its connection's
// QueryMemory. Any plan gets slicers where chunks may be large. In frugal mode it also runs on one thread, with small
// blocks and our own sort. None of this changes which rows a query returns, and EXPLAIN does not show it.
void FitPlanToMemory(duckdb::ClientContext& context, duckdb::unique_ptr<duckdb::LogicalOperator>& plan);

}  // namespace firn::engine
