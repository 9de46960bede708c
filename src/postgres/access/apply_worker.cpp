#include "postgres/access/apply_worker.h"

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/pg/support.h"
#include "postgres/table/iceberg_table.h"

extern "C" {

#include "replication/logicalworker.h"
}

namespace firn {

bool BeginRowSearch(Relation table, Snapshot snapshot) {
  if (snapshot == nullptr || snapshot->snapshot_type != SNAPSHOT_DIRTY) return false;
  LockRows(RelationGetRelid(table), /*exclusive=*/true, /*wait=*/true);
  Pg(InvalidateCatalogSnapshot);  // So that we see the commit of the lock's previous holder.
  // A scan under a dirty snapshot reports in these a transaction that the caller must wait for. There is none.
  snapshot->xmin = InvalidTransactionId;
  snapshot->xmax = InvalidTransactionId;
  return true;
}

void WarnOfMissingRow(Relation table) {
  if (!IsLogicalWorker()) return;
  Tell(WARNING, Error(sqlstate::kNotInPrerequisiteState,
                      "Iceberg table " + TableName(RelationGetRelid(table)) +
                          " lacks a row that its publisher updated or deleted",
                      "The change is not applied. Rows are found by all of their columns.",
                      "Change the table only through its subscription, and give new columns the publisher's default."));
}

}  // namespace firn
