#pragma once

// An index of an Iceberg table lacks the rows in files, so no plan may take it for complete. But the conditions that it
// would serve are those for which the files have filters and small pages, and make a lookup.

#include <vector>

#include "postgres/pushdown/engine_plan.h"

namespace firn {

// What the planner takes for one request to DuckDB, and for each row that it reads, as a share of cpu_tuple_cost.
inline constexpr Cost kEngineStartupCost = 100;
inline constexpr double kEngineRowCostShare = 0.05;

inline Cost CostOfEngineScan(const RelOptInfo& rel) {
  return kEngineStartupCost + rel.tuples * cpu_tuple_cost * kEngineRowCostShare;
}

struct LookupPath {
  LookupSpec lookup;
  ParamPathInfo* parameters;

  Cost startup_cost;
  Cost total_cost;
};

// Leaves the planner only what the indexes say of uniqueness.
void HideIndexScans(RelOptInfo* rel);

// It empties the relation's list of paths.
std::vector<LookupPath> FindLookupPaths(PlannerInfo* root, RelOptInfo* rel);
// The lookups by the conditions of these paths.
std::vector<LookupPath> LookupsLike(PlannerInfo* root, RelOptInfo* rel, const std::vector<const IndexPath*>& paths);

}  // namespace firn
