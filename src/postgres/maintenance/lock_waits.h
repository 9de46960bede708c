#pragma once

// How maintenance waits for a table's locks. PostgreSQL picks a deadlock's victim by timing alone. So while maintenance
// holds one lock, it never queues for another that an open transaction may keep. Each returns false if it gave up.

#include "postgres/pg/server.h"

namespace firn {

// Brief is some seconds: the other transaction may be idle.
enum class LockWaitLimit : uint8_t { kNone, kBrief, kEndless };

// Takes the rows lock. The transaction must hold no lock on the table yet.
bool LockRowsForMaintenance(Oid relid, LockWaitLimit wait_limit);
// The same for the worker, on a table whose lock may never be free. The transaction is then not cancelled for waiters.
bool QueueForRowsLock(Oid relid);
bool LockTableAfterRows(Oid relid, LockWaitLimit wait_limit);

// For a transaction that has the table locked. They give up as soon as somebody waits for it.
bool LockOutEarlyCommits(Oid relid, LockWaitLimit wait_limit);
bool LockForMaintenanceCommit(Oid relid, LockWaitLimit wait_limit);

}  // namespace firn
