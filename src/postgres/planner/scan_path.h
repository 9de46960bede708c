#pragma once

#include "postgres/pg/server.h"
#include "postgres/planner/lookup_paths.h"

namespace firn {

// Makes custom scans the only ways to read `rel`: a scan by DuckDB, and any lookups.
void ReplaceScanPaths(PlannerInfo* root, RelOptInfo* rel);

// The parts of that, for tiered_paths.h. `lookup` is null for a scan by DuckDB.
Path* NewScanPath(RelOptInfo* rel, ParamPathInfo* parameters, const LookupPath* lookup, bool files_only);
void KeepFromParallelWorkers(RelOptInfo* rel);
bool IsCurrentOfScan(const RelOptInfo* rel);

// How many such scans this backend has put into plans. If planning a query leaves it unchanged, there is nothing to
// push down, and the planner hook need not walk the plan.
uint64_t ScansPlanned();

// The total cost of the path that NewScanPath makes without a lookup.
Cost CostOfScanPath(const RelOptInfo* rel, const ParamPathInfo* parameters);

}  // namespace firn
