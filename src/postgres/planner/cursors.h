#pragma once

#include "postgres/pg/server.h"

namespace firn {

// UPDATE and DELETE ... WHERE CURRENT OF ask a cursor's plan for the TID of its current row. This marks the scans that
// they can ask, so that those stay nodes of their own, number their rows, and have updated rows followed.
// Call it on PostgreSQL's plan, before pushdown. `options` are the planner's cursor options.
void MarkCursorScans(PlannedStmt* statement, int options);

}  // namespace firn
