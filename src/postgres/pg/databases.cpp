#include "postgres/pg/databases.h"

#include "postgres/pg/guard.h"

namespace firn {

std::vector<FormData_pg_database> AllDatabases() {
  std::vector<FormData_pg_database> databases;
  Pg(InvalidateCatalogSnapshot);
  Relation catalog = Pg(table_open, DatabaseRelationId, AccessShareLock);  // OpenRelation would read pg_class.
  SysScanDesc scan = Pg(systable_beginscan, catalog, Oid{InvalidOid}, false, Snapshot{}, 0, ScanKey{});
  while (HeapTuple tuple = Pg(systable_getnext, scan)) {
    auto* database = static_cast<Form_pg_database>(GETSTRUCT(tuple));
    if (!database_is_invalid_form(database)) databases.push_back(*database);
  }
  Pg(systable_endscan, scan);
  Pg(table_close, catalog, AccessShareLock);
  return databases;
}

BackgroundWorker DescribeWorker(const char* name, const char* function) {
  BackgroundWorker worker{};
  strlcpy(worker.bgw_name, name, sizeof worker.bgw_name);
  strlcpy(worker.bgw_library_name, "pg_firn", sizeof worker.bgw_library_name);
  strlcpy(worker.bgw_function_name, function, sizeof worker.bgw_function_name);
  worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
  worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
  return worker;
}

}  // namespace firn
