#pragma once

#include <functional>

#include "postgres/pg/server.h"

namespace firn {

// Replaces a call of firn.as_of in FROM by a query on the table itself, so that it gets the table's privileges, row
// security and pushdown. The version goes into a TABLESAMPLE clause, because the planner already carries that clause's
// arguments to the scan. Returns whether the entry was such a call.
bool ExpandTimeTravel(RangeTblEntry* entry);

// Runs the planner, `plan`, for a query with firn.as_of. Old rows need not meet today's constraints, so
// constraint_exclusion is off meanwhile.
PlannedStmt* PlanWithTimeTravel(const std::function<PlannedStmt*()>& plan);

// For a table that firn.as_of reads: a text expression whose value, appended to the table's metadata location, tells
// the engine which version to read. Null for any other table. Throws Error for a real TABLESAMPLE.
Expr* TimeTravelVersionOf(const RangeTblEntry* table);

}  // namespace firn
