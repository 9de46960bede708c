#pragma once

// Two locks for each table, beside PostgreSQL's own. pg_locks shows them as object locks on the table's pg_class row.
// Both are held to the end of the transaction. Neither blocks reads, and only commits wait for the commit lock.

#include "postgres/bridge/server.h"

namespace firn {

// Stands in for row locks: exclusive to remove rows or for FOR UPDATE, shared for FOR SHARE.
// Returns false if it would have to wait and `wait` is false.
bool LockRows(Oid relid, bool exclusive, bool wait);
bool HoldsRowsLock(Oid relid, bool exclusive);

// Held from reading the newest pointer until the moved one is visible.
void LockForCommit(Oid relid);

}  // namespace firn
