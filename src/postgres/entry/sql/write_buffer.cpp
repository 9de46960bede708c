// The functions about write buffers. See docs/write-buffer.md.

#include "postgres/buffer/backlog.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/buffer/flush_request.h"
#include "postgres/maintenance/catalog_reads.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

// Whoever may read a table can have it flushed by asking the catalog, and whoever may write to it by writing much.
Datum FlushFunction(const Call& call) {
  const Oid root = call.Table(0);
  Pg(PreventCommandDuringRecovery, "firn.flush()");
  CheckPrivilege(root, ACL_SELECT | ACL_INSERT | ACL_UPDATE | ACL_DELETE);
  bool has_iceberg_table = false;
  for (const Oid table : EachOid(Pg(find_all_inheritors, root, NoLock, static_cast<List**>(nullptr)))) {
    if (!IsIceberg(table)) continue;
    has_iceberg_table = true;
    if (RequestMove(table)) continue;
    throw Error(sqlstate::kObjectInUse, "cannot flush Iceberg table " + TableName(table) + " in this transaction",
                "It has altered the table or its history, or DDL is waiting for it.", "Commit first.");
  }
  if (!has_iceberg_table) LockIcebergTable(root, AccessShareLock);  // For its error.
  return 0;
}

// The arguments are the table, the stored location, whether that is the previous one, and whether the query names the
// table (planner/catalog_view.h).
Datum CatalogLocation(const Call& call) {
  const Oid relid = call.Table(0);
  if (!DatumGetBool(call.Argument(3)) || !WantsBuffer(relid) || !HasPrivilege(relid, ACL_SELECT))
    return call.IsNull(1) ? call.ReturnNull() : call.Argument(1);
  const bool is_previous = DatumGetBool(call.Argument(2));
  if (!is_previous) FlushForOtherEngine(relid);
  const std::optional<std::string> location = NewestLocation(relid, is_previous);
  return location ? ToTextDatum(*location) : call.ReturnNull();
}

// Like firn.summary, it has no row for a table that is locked or dropped.
Datum BufferStatus(const Call& call) {
  const Oid relid = call.Table(0);
  if (!WantsBuffer(relid)) return call.ReturnRows({});
  CheckPrivilege(relid, ACL_SELECT);
  CheckNoRowSecurity(relid);
  if (!Pg(ConditionalLockRelationOid, relid, AccessShareLock)) return call.ReturnRows({});
  int64_t rows = 0;
  if (const OpenRelation table(relid, NoLock); table && HasHeap(table.get()))
    rows = IsTiered(table.get())
               ? 0
               : CountBufferedRows(table.get(), GetActiveSnapshot());  // None of those waits for a flush.
  Pg(UnlockRelationOid, relid, AccessShareLock);

  std::vector<Call::Value> row = {rows, {}, {}};
  if (const std::optional<BacklogEntry> backlog = FindInBacklog(relid)) {
    if (backlog->unflushed_since != 0)
      row[1] = std::format("{} microseconds", backlog->read_at - backlog->unflushed_since);
    if (backlog->error[0] != 0) row[2] = std::string(backlog->error.data());
  }
  return call.ReturnRows({row});
}

}  // namespace
}  // namespace firn

FIRN_SQL_FUNCTION(flush, FlushFunction)
FIRN_SQL_FUNCTION(catalog_location, CatalogLocation)
FIRN_SQL_FUNCTION(buffer_status, BufferStatus)
