#pragma once

// Our locks on a table, beside PostgreSQL's own. pg_locks shows them as object locks on the table's pg_class row.
// All are held to the end of the transaction. None blocks reads, and only commits wait for the commit lock.

#include "postgres/pg/server.h"

namespace firn {

// Stands in for row locks: exclusive to remove rows or for FOR UPDATE, shared for FOR SHARE.
// Returns false if it would have to wait and `wait` is false.
bool LockRows(Oid relid, bool exclusive, bool wait);
bool HoldsRowsLock(Oid relid, bool exclusive);

// Held from reading the newest pointer until the moved one is visible.
void LockForCommit(Oid relid);

// Comes before a commit lock that a statement takes, after which its transaction may idle or ask for other locks.
void AnnounceEarlyCommit(Oid relid);
// Keeps those out, so that the commit lock is safe to wait for. Returns false if there is one already.
bool TryLockOutEarlyCommits(Oid relid);

// Whether another transaction waits for the rows lock that this one holds.
bool RowsLockIsWanted(Oid relid);

// On a partitioned table: one move to or from its archive at a time.
void LockMoves(Oid parent);

}  // namespace firn
