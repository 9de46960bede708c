#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Makes a custom scan the one way to read `rel`.
void ReplaceScanPaths(PlannerInfo* root, RelOptInfo* rel);

// How many such scans this backend has put into plans. If planning a query leaves it unchanged, there is nothing to
// push down, and the planner hook need not walk the plan.
uint64_t ScansPlanned();

}  // namespace firn
