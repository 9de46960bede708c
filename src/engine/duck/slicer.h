#pragma once

// DuckDB passes rows on 2,048 at a time, whatever their width. One wide value from a join, a constant or a Parquet
// dictionary costs nothing while the rows share it, but the next function or operator copies it for each. A slicer
// passes the same rows on in chunks of a bounded number of bytes.

#include <duckdb/execution/physical_plan_generator.hpp>

namespace firn::engine {

struct SlicerOptions {
  size_t added_row_bytes = 0;  // What the operator above adds to each row.
  bool feeds_sort = false;     // It fails the query as soon as IsTooLargeForDuckSort.
  bool feeds_probe = false;    // It tells QueryMemory how wide its rows are.
  bool feeds_states = false;   // It feeds aggregates of variable size, and fails the query once it IsThrashing.
  bool is_serial = false;      // Its pipeline runs on one thread.
};

// The slicer goes above `input`.
duckdb::PhysicalOperator& MakeSlicer(duckdb::PhysicalPlanGenerator& planner, duckdb::PhysicalOperator& input,
                                     SlicerOptions options);

}  // namespace firn::engine
