#pragma once

#include "postgres/bridge/server.h"

namespace firn {

// Called as the planner adds each step above a query's scan: grouping, DISTINCT, ORDER BY, LIMIT. While the engine
// can run all the steps so far, `Custom Scan (Query Pushdown)` replaces PostgreSQL's paths for them.
void ConsiderPushdown(PlannerInfo* root, UpperRelationKind step, RelOptInfo* input, RelOptInfo* output);

}  // namespace firn
