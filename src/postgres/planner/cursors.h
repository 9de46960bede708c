#pragma once

#include "postgres/pg/server.h"

namespace firn {

// UPDATE and DELETE ... WHERE CURRENT OF ask a cursor's plan for the TID of its current row. This sets
// RowUse::is_cursor for the scans that they can ask, so that these stay Iceberg Scan nodes and return TIDs.
// Call it on PostgreSQL's plan, before pushdown. `options` are the planner's cursor options.
void MarkCursorScans(PlannedStmt* statement, int options);

}  // namespace firn
