#pragma once

#include "postgres/pg/server.h"

namespace firn {

// PostgreSQL plans a prepared statement anew for each run, unless its generic plan seems to cost no more than those for
// the real values. But the engine gets the real values in either case, and prunes and orders its joins by them. So if a
// generic plan is as good as any other can be, this lowers its cost, and PostgreSQL keeps it. Call it after pushdown.
void FavourGenericPlan(PlannedStmt* statement);

}  // namespace firn
