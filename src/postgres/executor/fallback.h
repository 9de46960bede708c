#pragma once

// A fault of the engine's own, such as a query that DuckDB cannot plan, need not fail the statement. As long as a node
// has returned no row, PostgreSQL can still run the part of its own plan that the node stands for.

#include "postgres/pg/support.h"

namespace firn {

// Starts PostgreSQL's plan for the rows of `node`, whose OriginalOf must not be null.
PlanState* StartFallback(CustomScanState* node, int executor_flags);

// The next row of that plan, as a result of `node`. It raises PostgreSQL errors, and throws nothing.
TupleTableSlot* NextOfFallback(CustomScanState* node, PlanState* fallback);

}  // namespace firn
