#pragma once

// Maintenance needs up to four locks on a table: the rows lock, a lock on the table, the early commit lock and the
// commit lock (docs/locks.md). Applications may take them in another order, and PostgreSQL picks a deadlock's victim by
// timing alone. So while maintenance holds one lock, it never queues for another that an open transaction may keep: it
// polls. Each function returns false if it gave up.

#include "postgres/pg/server.h"

namespace firn {

enum class LockWaitLimit : uint8_t {
  kNoWait,   // The worker, and SKIP_LOCKED.
  kBrief,    // VACUUM waits a few seconds, since the lock's holder may be idle in its transaction.
  kEndless,  // VACUUM FULL waits until lock_timeout.
};

// Takes ShareUpdateExclusiveLock for the worker. It waits for no user, but briefly for autovacuum and the flush worker.
// Autovacuum keeps the same beat as the worker, so on a busy table they can meet round after round.
bool LockTableAfterAutovacuum(Oid relid);

// Takes the rows lock, for all rows or for some. The transaction must hold no lock on the table. Under steady updates
// the lock is never free, so even the worker queues for it. Backends that then wait for the worker do not cancel this
// transaction, as they otherwise would.
bool LockRowsForMaintenance(Oid relid, bool all_rows, LockWaitLimit wait_limit);

// Takes RowExclusiveLock, for a transaction that holds the rows lock.
bool LockTableAfterRows(Oid relid);

// An early commit takes the commit lock in the middle of a transaction, which may then stay open. This waits until
// there is none, and keeps new ones out. The caller has the table locked, so it gives up as soon as another backend
// waits for that lock or for the rows lock.
bool LockOutEarlyCommits(Oid relid, LockWaitLimit wait_limit);
// The same, and then takes the commit lock.
bool LockForMaintenanceCommit(Oid relid, LockWaitLimit wait_limit);

}  // namespace firn
