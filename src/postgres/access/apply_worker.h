#pragma once

// To find the row to update or delete, a subscription's apply worker bypasses the planner and the executor hooks (see
// execReplication.c). It scans the table under a dirty snapshot, or through any index that looks usable, even a
// placeholder. It compares each row with the publisher's, and asks the match for its xmin. An Iceberg table has no real
// index and no xmin, so these functions stand in for both.

#include "postgres/pg/server.h"

namespace firn {

// Sets the callbacks for slots and for index scans, which are refused in any other process.
void AddApplyCallbacks(TableAmRoutine& routine);

// Whether a scan under `snapshot` is such a search. If so, takes the rows lock, as the executor hook would have.
bool BeginRowSearch(Relation table, Snapshot snapshot);

// For a search that reached the end of the table with no match. Before version 18, PostgreSQL skips the change
// silently.
void WarnOfMissingRow(Relation table);

}  // namespace firn
