#pragma once

#include "postgres/pg/server.h"

namespace firn {

// PostgreSQL plans with the newest partitions, whatever the snapshot. So an old one would miss the rows that moved.
// The caller holds the swap's locks.
void RecordMove(Oid parent, Oid archive);

// The archive of the last move; none if there was none.
Oid LastArchiveOf(Oid parent);

// Gives the query a newer snapshot where that is allowed, and otherwise throws 40001.
void CheckNoMoveSinceSnapshot(QueryDesc* query);

// For a partitioned table that is being dropped.
void ForgetTiering(Oid parent);

}  // namespace firn
