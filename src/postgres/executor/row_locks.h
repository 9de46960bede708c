#pragma once

// A heap table locks single rows. At READ COMMITTED, an UPDATE that had to wait for a row rechecks its newest version
// (EvalPlanQual). Iceberg has neither row locks nor a link from a row to its next version. So a statement takes the
// table's rows lock (catalog/locks.h) before it reads anything. If the table has changed between the statement's
// snapshot and the lock, the whole statement gets a new snapshot, so that no update is lost.
//
// A table with a write buffer has both, through its heap. There the lock only keeps out those who lock all rows.

#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// Takes the rows lock of every Iceberg table that the statement may update, delete from or lock rows of, and at READ
// COMMITTED renews its snapshot if need be. Call it before the executor starts.
void LockRowsOf(QueryDesc* query);

// Whether it has NOWAIT or SKIP LOCKED.
bool HasLockThatDoesNotWait(const PlannedStmt* statement);

// The statement's own ModifyTable, and those of its WITH queries.
std::vector<const ModifyTable*> ModifyTableNodes(const PlannedStmt* statement);

// A plain query takes its snapshot after it has locked its tables. COPY, REFRESH MATERIALIZED VIEW and EXECUTE take
// theirs before. EXECUTE is recognized by its portal, which has a name but which pg_cursors does not show.
bool TookSnapshotBeforeLocks(const QueryDesc* query);

// At READ COMMITTED, gives such a query a new snapshot if it has waited for DDL that emptied a write buffer.
void RenewSnapshotAfterReset(QueryDesc* query);

// Gives the query a new snapshot, before the executor starts. The snapshot keeps its command id, or the statement would
// see its own changes. Call it through Pg.
void RenewSnapshot(QueryDesc* query);

}  // namespace firn
