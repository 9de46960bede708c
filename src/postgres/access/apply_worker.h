#pragma once

// To find the row to update or delete, a subscription's apply worker bypasses the planner and the executor hooks (see
// execReplication.c). It reads the table under a dirty snapshot, and compares each row with the publisher's. With an
// index and a write buffer that works as on heap (wrapped_index.h). These serve any other table.

#include "postgres/pg/server.h"

namespace firn {

// Whether a scan under `snapshot` is such a search. If so, takes the rows lock, as the executor hook would have.
bool BeginRowSearch(Relation table, Snapshot snapshot);

// For a search that reached the end of the table with no match. Before version 18, PostgreSQL skips the change
// silently.
void WarnOfMissingRow(Relation table);

}  // namespace firn
