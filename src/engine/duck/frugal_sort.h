#pragma once

// DuckDB's sort spills, but to merge it pins 122,880 rows for each thread, and 2,048 more for each sorted run. That
// takes more than the budget when rows are wide or runs are many.

#include <duckdb/execution/operator/order/physical_order.hpp>
#include <duckdb/execution/physical_plan_generator.hpp>

namespace firn::engine {

// Whether DuckDB's sort of that much is likely to run out of memory, which it may do after it has returned rows.
bool IsTooLargeForDuckSort(size_t rows, size_t bytes, size_t threads, size_t budget_bytes);

// An operator in place of `order` that runs on one thread, and within a fixed share of the budget.
duckdb::PhysicalOperator& MakeFrugalSort(duckdb::PhysicalPlanGenerator& planner, duckdb::PhysicalOrder& order);

}  // namespace firn::engine
