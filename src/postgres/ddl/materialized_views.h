#pragma once

// PostgreSQL fills a materialized view through a transient relation (rewrite.h). For one stored as Iceberg, that is a
// truncation and an insert into the view itself: one snapshot, with the earlier ones as its history.

#include "postgres/pg/server.h"

namespace firn {

// Whether the statement creates or refreshes a materialized view. CONCURRENTLY does not count: it deletes and inserts.
bool FillsMaterializedView(const Node* statement);

// REFRESH CONCURRENTLY compares the view with a temporary table of its new rows, which gets the view's access method.
bool ComparesMaterializedView(const Node* statement);
void StoreInHeap(Oid new_rows);

// A transient relation was made for Iceberg relation `relid`. If the current statement fills it, this empties it and
// returns true. VACUUM FULL makes a transient relation too.
bool BeginViewRefresh(Oid relid);

// Throws Error if the plan reads an Iceberg view that has not been filled, or is being filled.
void CheckViewsAreReadable(const PlannedStmt* statement);

// The executor refuses to change a materialized view. Code that changes rows without the executor calls this instead.
void CheckNotMaterializedView(Oid relid);

}  // namespace firn
