#pragma once

#include <functional>

#include "postgres/pg/server.h"

namespace firn {

// Replaces a call of firn.as_of in FROM by a query on the table itself, so that it gets the table's privileges, row
// security and pushdown. The version rides in a TABLESAMPLE clause, whose arguments the planner knows how to handle.
// Returns whether the entry was one.
bool ExpandTimeTravel(RangeTblEntry* entry);

// Runs `plan` for such a query. Old rows need not meet today's constraints, so no table is left out because of them.
PlannedStmt* PlanWithHistory(const std::function<PlannedStmt*()>& plan);

// The text expression for the suffix of the version that a table is read at; null for the present.
// Throws Error for a real TABLESAMPLE.
Expr* VersionOf(const RangeTblEntry* table);

}  // namespace firn
