#include "postgres/bridge/guard.h"
#include "postgres/client/supervisor.h"
#include "postgres/compat/pg_lake.h"
#include "postgres/ddl/hooks.h"
#include "postgres/executor/hooks.h"
#include "postgres/maintenance/worker.h"
#include "postgres/planner/hooks.h"
#include "postgres/replication/publications.h"
#include "postgres/settings.h"
#include "postgres/transaction/transaction.h"

extern "C" {

PG_MODULE_MAGIC;

void _PG_init() {
  if (!process_shared_preload_libraries_in_progress) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("pg_firn must be loaded when the server starts"),
            errhint("Add pg_firn to shared_preload_libraries and restart the server."));
  }
  firn::DefineSettings();
  firn::DefinePgLakeSettings();
  firn::RegisterEngineSupervisor();
  firn::RegisterMaintenanceLauncher();
  firn::InstallDdlHooks();
  firn::InstallPlannerHooks();
  firn::InstallExecutorHooks();
  firn::InstallPublicationCallback();  // Registered first, so it runs last.
  firn::InstallTransactionCallbacks();
}
}
