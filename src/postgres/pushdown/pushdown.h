#pragma once

// PostgreSQL plans the whole query, with an untranslated scan for each Iceberg table. Pushdown then replaces parts of
// the finished plan by CustomScan nodes that hold SQL for the engine. It comes last because PostgreSQL has by then
// applied views, row security and partition pruning, chosen indexes for the heap tables, and listed every table for the
// privilege checks.
//
// nodes.h turns plan nodes into a QueryBlock, and expressions.h turns their expressions into Operands. Both throw
// NotPushable for what the engine cannot compute exactly, and the node's children are then tried instead. plan_nodes.h
// makes the CustomScan, which hands an EnginePlan to the executor.

#include "postgres/pg/server.h"

namespace firn {

// Replaces the largest subtrees that the engine can run, and translates the scans that are left. A subtree over heap
// tables stays a child plan. `has_order_by` says whether any query level has ORDER BY, or a min or max that the planner
// may have turned into one.
void PushDown(PlannedStmt* statement, bool has_order_by);

// A plan that gives the rows of `node` and asks less of the engine. For a Query Pushdown, only the scans are pushed
// down; for an Iceberg Scan, not even its conditions. OriginalOf(node) must not be null.
Plan* FallbackPlan(PlannedStmt* statement, const CustomScan* node);

// The translated branch of a gate (archive_gate.h).
Plan* BranchBehindGate(PlannedStmt* statement, const CustomScan* gate, bool scans_only);

// A Query Pushdown over heap and Iceberg partitions would send the heap rows through the engine even after initial
// pruning has removed every Iceberg partition. So PushDown keeps a second plan, in which only the scans are pushed
// down, and this gives it to `query` in that case. Call it before the executor starts.
void AvoidEngineIfPruned(QueryDesc* query, int executor_flags);

}  // namespace firn
