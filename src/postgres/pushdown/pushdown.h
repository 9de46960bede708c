#pragma once

#include <optional>

#include "postgres/pg/server.h"

namespace firn {

// Replaces the largest parts of a finished plan that the engine can run, and translates the scans that are left.
//
// It works on the plan because PostgreSQL has by then applied views, row security and partition pruning, chosen
// indexes for the heap tables, and listed every table for its privileges. A heap part stays a child plan.
void PushDown(PlannedStmt* statement, bool has_order_by);

// A plan for the rows of one of our nodes that asks less of the engine: only the scans of a pushdown, and of a scan
// not even its conditions. The node must have an original.
Plan* FallbackPlan(PlannedStmt* statement, const CustomScan* node);

// The same statement with only its scans in the engine. It is kept where run-time pruning may remove them all.
struct PlainPlan {
  PlannedStmt* statement;
  List* iceberg_scans;  // Range table indexes.
};
std::optional<PlainPlan> PlainPlanOf(PlannedStmt* statement);

}  // namespace firn
