#include "postgres/entry/worker.h"

#include "postgres/catalog/catalog_table.h"
#include "postgres/catalog/records.h"
#include "postgres/entry/launcher.h"
#include "postgres/maintenance/flush_worker.h"
#include "postgres/maintenance/folders_in_use.h"
#include "postgres/maintenance/table_maintenance.h"
#include "postgres/pg/databases.h"
#include "postgres/pg/option_list.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/rest/worker.h"
#include "postgres/tiering/policies.h"

extern "C" {
#include "postmaster/autovacuum.h"
}

namespace firn {
namespace {

constexpr int kRestartSeconds = 5;

// PostgreSQL's own counters miss what other engines and firn.add_files bring.
void AnalyzeIfStale(Oid relid) {
  std::string name;
  if (Pg(ConditionalLockRelationOid, relid, ShareUpdateExclusiveLock)) {
    const OpenRelation table(relid, ShareUpdateExclusiveLock);
    const auto pointer = FindPointer(relid, nullptr);
    if (!table || !pointer || !OptionList::Of(relid).IsOn("autovacuum_enabled", true)) return;
    const PgStat_StatTabEntry* counters = Pg(pgstat_fetch_stat_tabentry, relid);
    const double known = std::max<double>(table->rd_rel->reltuples, 0);
    const bool is_counted =
        counters != nullptr &&
        std::max(counters->last_analyze_time, counters->last_autoanalyze_time) > FindMaintenance(relid).finished_at;
    const double changed = std::max(is_counted ? 0 : std::abs(static_cast<double>(pointer->rows) - known),
                                    static_cast<double>(counters != nullptr ? counters->mod_since_analyze : 0));
    if (changed > autovacuum_anl_thresh + autovacuum_anl_scale * known) name = QualifiedName(table.get());
  }
  if (!name.empty()) ExecuteSql("ANALYZE " + name);
}

void LogFailureOf(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    const Error error = CaughtError();
    Pg(AbortOutOfAnyTransaction);
    Tell(error.code == sqlstate::kQueryCanceled ? LOG : WARNING,
         {error.code, "automatic maintenance stopped: " + error.message, error.detail});
  }
}

void MaintainDatabase() {
  std::optional<std::vector<Oid>> tables;
  InOwnTransaction([&] { tables = IsExtensionInstalled() ? std::optional(AllIcebergTables()) : std::nullopt; });
  if (!tables) return;
  LogFailureOf(SurveyBuffers);
  LogFailureOf(RunArchivePolicies);
  if (!autovacuum_start_daemon) return;
  const MaintenanceMode mode{.is_worker = true};
  for (const Oid relid : *tables) {
    LogFailureOf([&] {
      MaintainTable(relid, mode);
      InOwnTransaction([&] { AnalyzeIfStale(relid); });
    });
  }
  LogFailureOf([&] { DeleteDroppedTables(mode); });
  Pg(pgstat_report_stat, true);
}

void SetUpSignals() {
  pqsignal(SIGTERM, die);
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  BackgroundWorkerUnblockSignals();
}

void WorkIn(Datum database, uint32 flags, void (*work)()) {
  SetUpSignals();
  BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, flags);
  Enter([&] {
    // With this flag, PostgreSQL cancels us for a user who waits for our lock, and ends us for DROP DATABASE.
    SetProcessFlag(PROC_IS_AUTOVACUUM, true);
    UseWorkersSettings();
    work();
  });
}

}  // namespace

void RegisterMaintenanceLauncher() {
  // pg_upgrade dumps the schema first and copies the tables later, so nothing may move or drop a partition in between.
  if (IsBinaryUpgrade) return;
  BackgroundWorker launcher = DescribeWorker("pg_firn maintenance launcher", "firn_launcher_main");
  launcher.bgw_restart_time = kRestartSeconds;
  RegisterBackgroundWorker(&launcher);
}

}  // namespace firn

extern "C" {
PGDLLEXPORT void firn_launcher_main(Datum /*argument*/) {
  firn::SetUpSignals();
  BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
  firn::Enter(firn::RunLauncher);
}

PGDLLEXPORT void firn_worker_main(Datum database) { firn::WorkIn(database, 0, firn::MaintainDatabase); }

PGDLLEXPORT void firn_survey_main(Datum database) { firn::WorkIn(database, 0, firn::SurveyBuffers); }

PGDLLEXPORT void firn_flush_main(Datum database) {
  firn::WorkIn(database, BGWORKER_BYPASS_ALLOWCONN, firn::VisitDueBuffers);
}

PGDLLEXPORT void firn_flush_request_main(Datum segment) {
  firn::SetUpSignals();
  firn::Enter([&] { firn::AnswerFlushRequest(segment); });
}

PGDLLEXPORT void firn_move_request_main(Datum segment) {
  firn::SetUpSignals();
  firn::Enter([&] { firn::AnswerMoveRequest(segment); });
}

PGDLLEXPORT void firn_rest_main(Datum /*argument*/) {
  firn::SetUpSignals();
  firn::Enter(firn::RunRestWorker);
}

PGDLLEXPORT void firn_folders_main(Datum segment) {
  firn::SetUpSignals();
  firn::Enter([&] { firn::SendFoldersInUse(segment); });
}
}
