// firn.purge. See docs/erasing.md.

#include "postgres/maintenance/purge.h"

#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

// The table itself, or the Iceberg tables among its partitions and children.
std::vector<Oid> TablesToPurge(Oid root) {
  CheckOwner(root);
  std::vector<Oid> tables;
  for (const Oid member : EachOid(Pg(find_all_inheritors, root, NoLock, static_cast<List**>(nullptr)))) {
    if (!IsIceberg(member)) continue;
    CheckOwner(member);
    tables.push_back(member);
  }
  if (tables.empty()) LockIcebergTable(root, AccessShareLock);  // For its error.
  return tables;
}

Datum PurgeProcedure(const Call& call) {
  if (!call.MayCommit()) {
    throw Error(sqlstate::kInvalidTransactionTermination,
                "firn.purge cannot run inside a transaction block or a function", "It commits after each step.",
                "Commit the DELETE, then CALL it by itself.");
  }
  Pg(PreventCommandIfReadOnly, "firn.purge");
  const std::vector<Oid> tables = TablesToPurge(call.Table(0));
  Pg(SPI_connect_ext, SPI_OPT_NONATOMIC);
  std::ranges::for_each(tables, PurgeTable);
  Pg(SPI_finish);
  return 0;
}

}  // namespace
}  // namespace firn

FIRN_SQL_FUNCTION(purge, PurgeProcedure)
