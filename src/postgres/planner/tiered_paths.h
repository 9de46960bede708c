#pragma once

#include "postgres/pg/server.h"

// A table that is tiered in place is planned as if it had two partitions: its heap, which PostgreSQL's own scans read
// by any of its indexes, and its archived rows. Each of PostgreSQL's paths becomes an Append with a scan of the files.
namespace firn {

// Whether the table is tiered, and can be planned so. If not, it is scanned as any table with a write buffer.
bool ScansHeapApart(PlannerInfo* root, RelOptInfo* rel, bool is_cursor);
void AppendArchiveToPaths(PlannerInfo* root, RelOptInfo* rel);

// The same for an archive that is a partition. With ORDER BY ... DESC LIMIT its rows are mostly not needed, which the
// executor sees by its bounds (pushdown/archive_gate.h). This offers the planner a sorted path that starts at no cost.
void AddPathForNewestFirst(PlannerInfo* root, RelOptInfo* rel);

}  // namespace firn
