#pragma once

#include "postgres/table/layout.h"

namespace firn {

// What a request to the engine costs before its first row, in the planner's units.
inline constexpr Cost kEngineStartupCost = 100;

// Makes `Custom Scan (Iceberg Scan)`, with columns and filters pushed down, the one way to read `rel`.
void ReplaceScanPaths(PlannerInfo* root, RelOptInfo* rel);

LayoutPointer LayoutOfRel(PlannerInfo* root, RelOptInfo* rel);

// Whether the query may be a cursor's that WHERE CURRENT OF can name.
bool MayBeUpdatableCursor(PlannerInfo* root);

}  // namespace firn
