// The functions about tables that are tiered in place. See docs/tiering-in-place.md.

#include "postgres/tiering/in_place.h"

#include "postgres/buffer/buffer_heap.h"
#include "postgres/catalog/policy_records.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/table/layout.h"
#include "postgres/tiering/due_rows.h"
#include "postgres/tiering/policies.h"
#include "postgres/tiering/restore_table.h"

namespace firn {
namespace {

Datum TierInPlaceFunction(const Call& call) {
  TierInPlace(call.Table(0), call.Text(1), call.IsNull(2) ? std::nullopt : std::optional(call.Text(2)));
  return 0;
}

Datum RestoreTableProcedure(const Call& call) {
  if (!call.MayCommit()) {
    throw Error(sqlstate::kInvalidTransactionTermination,
                "firn.restore_table cannot run inside a transaction block or a function", "It commits after each step.",
                "CALL it by itself.");
  }
  Pg(PreventCommandIfReadOnly, "firn.restore_table");
  const Oid relid = call.Table(0);
  CheckOwner(relid);
  if (!IsTiered(relid)) {
    throw Error(sqlstate::kWrongObjectType, "table " + TableName(relid) + " is not tiered in place", {},
                "For a partitioned table use firn.restore_partition, and for any other Iceberg table ALTER TABLE ... "
                "SET ACCESS METHOD heap.");
  }
  const std::string name = TableName(relid);
  Pg(SPI_connect_ext, SPI_OPT_NONATOMIC);
  InNextTransaction([&] { RemovePolicy(relid); });
  const int64_t rows = RestoreTable(relid);
  Pg(SPI_finish);
  Notice(std::format("table {} is a heap table again, and got back {} rows", name, rows));
  return 0;
}

// Like firn.summary, it has no row for a table that is locked or dropped.
Datum TieringStatus(const Call& call) {
  const Oid relid = call.Table(0);
  if (!IsTiered(relid)) return call.ReturnRows({});
  CheckPrivilege(relid, ACL_SELECT);
  CheckNoRowSecurity(relid);
  const OpenRelation table(Pg(ConditionalLockRelationOid, relid, AccessShareLock) ? relid : InvalidOid, NoLock);
  if (!table || !IsTiered(table.get())) return call.ReturnRows({});
  const std::optional<int64_t> cutoff = CutoffOfPolicy(table.get());
  const DueCounts due = cutoff ? CountDueRows(table.get(), *cutoff) : DueCounts{};
  std::vector<Call::Value> row = {int64_t{HeapBlocks(table.get())} * BLCKSZ, due.waiting, due.unstorable, {}};
  if (due.unstorable > 0) row.back() = due.first_reason;
  return call.ReturnRows({row});
}

}  // namespace
}  // namespace firn

FIRN_SQL_FUNCTION(tier_in_place, TierInPlaceFunction)
FIRN_SQL_FUNCTION(restore_table, RestoreTableProcedure)
FIRN_SQL_FUNCTION(tiering_status, TieringStatus)
