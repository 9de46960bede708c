#include "postgres/buffer/backlog.h"
#include "postgres/client/supervisor.h"
#include "postgres/entry/hooks.h"
#include "postgres/entry/worker.h"
#include "postgres/pg/guard.h"
#include "postgres/replication/publications.h"
#include "postgres/settings/settings.h"
#include "postgres/table/layout.h"
#include "postgres/table/remote_table.h"

extern "C" {

PG_MODULE_MAGIC;

void _PG_init() {
  if (!process_shared_preload_libraries_in_progress) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("pg_firn must be loaded when the server starts"),
            errhint("Add pg_firn to shared_preload_libraries and restart the server."));
  }
  firn::DefineSettings(/*on_branch_change=*/[](const char*, void*) { firn::ForgetLayouts(); });
  firn::RequestBacklog();
  firn::RegisterEngineSupervisor();
  firn::RegisterMaintenanceLauncher();
  firn::InstallUtilityHooks();
  firn::InstallPlannerHooks();
  firn::InstallExecutorHooks();
  firn::ask_remote_catalog = firn::RemotePointer;
  // Callbacks run in the reverse of this order.
  firn::InstallRemoteCommitHook();
  firn::InstallPublicationCallback();
  firn::InstallTransactionHooks();
}
}
