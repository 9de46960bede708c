#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Makes custom scans the only ways to read `rel`: a scan by DuckDB, and any lookups.
void ReplaceScanPaths(PlannerInfo* root, RelOptInfo* rel);

// How many such scans this backend has put into plans. If planning a query leaves it unchanged, there is nothing to
// push down, and the planner hook need not walk the plan.
uint64_t ScansPlanned();

}  // namespace firn
