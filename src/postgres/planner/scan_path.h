#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Makes a custom scan the one way to read `rel`.
void ReplaceScanPaths(PlannerInfo* root, RelOptInfo* rel);

// It grows when a plan gets such a scan, so that other plans need no look.
uint64_t ScansPlanned();

}  // namespace firn
