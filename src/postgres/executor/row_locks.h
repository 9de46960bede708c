#pragma once

#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// Before a statement starts, locks the rows of every Iceberg table that it may update, delete from or lock rows of.
//
// At READ COMMITTED, a table may have changed between the statement's snapshot and the lock. Heap would then recheck
// each changed row; here the whole statement gets a new snapshot, so that no update is lost.
void LockRowsOf(QueryDesc* query);

// The statement's own ModifyTable, and those of its WITH queries.
std::vector<const ModifyTable*> WritingNodes(const PlannedStmt* statement);

// Before the executor starts. The command id stays, or the statement would see its own changes. Call it through Pg.
void RenewSnapshot(QueryDesc* query);

}  // namespace firn
