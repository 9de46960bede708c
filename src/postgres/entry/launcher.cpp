#include "postgres/entry/launcher.h"

#include <deque>
#include <map>

#include "postgres/buffer/backlog.h"
#include "postgres/pg/databases.h"
#include "postgres/pg/support.h"

extern "C" {
#include "postmaster/autovacuum.h"
}

namespace firn {
namespace {

constexpr size_t kMostFlushWorkers = 2;
// Also how often a database is tried whose worker cannot start.
constexpr int64_t kLeastMicrosBetweenFlushWorkers = 20'000;

std::vector<FormData_pg_database> Databases() {
  Pg(StartTransactionCommand);
  std::vector<FormData_pg_database> databases = AllDatabases();
  Pg(CommitTransactionCommand);
  return databases;
}

std::deque<Oid> DatabasesInUse() {
  std::deque<Oid> databases;
  for (const FormData_pg_database& database : Databases()) {
    if (database.datallowconn && !database.datistemplate) databases.push_back(database.oid);
  }
  return databases;
}

// Null if no worker is free. The launcher's latch is set when the worker ends.
BackgroundWorkerHandle* Launch(const char* name, const char* function, Oid database) {
  BackgroundWorker worker = DescribeWorker(name, function);
  worker.bgw_restart_time = BGW_NEVER_RESTART;
  worker.bgw_main_arg = ObjectIdGetDatum(database);
  worker.bgw_notify_pid = MyProcPid;
  const InContext lasting(TopMemoryContext);
  BackgroundWorkerHandle* handle = nullptr;
  return Pg(RegisterDynamicBackgroundWorker, &worker, &handle) ? handle : nullptr;
}

// Frees the handle of a worker that has ended.
bool IsRunning(BackgroundWorkerHandle*& worker) {
  pid_t pid = 0;
  if (worker != nullptr && Pg(GetBackgroundWorkerPid, worker, &pid) == BGWH_STOPPED)
    pfree(std::exchange(worker, nullptr));
  return worker != nullptr;
}

void TellNoWorkerIsFree(const char* work) {
  Tell(LOG, {sqlstate::kInsufficientResources,
             std::format("no worker is free to {} Iceberg tables", work),
             {},
             "Raise max_worker_processes."});
}

// Each Advance starts what is due, and returns when there is more to do, unless the latch is set before.
class MaintenanceRounds {
 public:
  TimestampTz Advance() {
    if (IsRunning(worker_)) return DT_NOEND;
    if (databases_.empty()) {
      if (std::exchange(is_in_round_, false)) napping_since_ = GetCurrentTimestamp();
      const TimestampTz next_round = napping_since_ + autovacuum_naptime * USECS_PER_SEC;
      if (GetCurrentTimestamp() < next_round) return next_round;
      databases_ = DatabasesInUse();
      is_in_round_ = true;
      return 0;
    }
    worker_ = Launch("pg_firn maintenance worker", "firn_worker_main", databases_.front());
    databases_.pop_front();
    if (worker_ == nullptr) TellNoWorkerIsFree("maintain");
    return 0;
  }

 private:
  TimestampTz napping_since_ = GetCurrentTimestamp();
  bool is_in_round_ = false;
  std::deque<Oid> databases_;  // That this round has yet to reach.
  BackgroundWorkerHandle* worker_ = nullptr;
};

class Flushes {
 public:
  TimestampTz Advance() {
    std::erase_if(workers_, [](auto& worker) { return !IsRunning(worker.second); });
    const TimestampTz now = GetCurrentTimestamp();
    if (workers_.size() >= kMostFlushWorkers) return DT_NOEND;
    if (now < next_launch_) return next_launch_;

    Oid most_due = InvalidOid;
    TimestampTz due_at = DT_NOEND;
    for (const auto& [database, time] : WatchBacklog()) {
      if (time < due_at && !workers_.contains(database)) std::tie(most_due, due_at) = std::pair(database, time);
    }
    if (due_at <= now) {
      next_launch_ = now + kLeastMicrosBetweenFlushWorkers;
      if (Exists(most_due)) Start("firn_flush_main", most_due);
      return 0;
    }
    if (unsurveyed_.empty() || !workers_.empty()) return due_at;
    if (Start("firn_survey_main", unsurveyed_.front())) unsurveyed_.pop_front();
    return 0;
  }

 private:
  static bool Exists(Oid database) {
    const bool exists = std::ranges::count(Databases(), database, &FormData_pg_database::oid) > 0;
    if (!exists) ForgetBacklogOf(database);
    return exists;
  }

  bool Start(const char* function, Oid database) {
    BackgroundWorkerHandle* worker = Launch("pg_firn flush worker", function, database);
    if (worker != nullptr) workers_[database] = worker;
    if (worker == nullptr && !is_short_of_workers_) TellNoWorkerIsFree("flush");
    is_short_of_workers_ = worker == nullptr;
    if (is_short_of_workers_) next_launch_ = GetCurrentTimestamp() + kLeastMicrosBetweenFlushWorkers;
    return worker != nullptr;
  }

  std::map<Oid, BackgroundWorkerHandle*> workers_;
  std::deque<Oid> unsurveyed_ = DatabasesInUse();  // Since the server started.
  TimestampTz next_launch_ = 0;
  bool is_short_of_workers_ = false;
};

}  // namespace

void RunLauncher() {
  MaintenanceRounds maintenance;
  Flushes flushes;
  while (true) {
    const TimestampTz next =
        std::min({maintenance.Advance(), flushes.Advance(), GetCurrentTimestamp() + USECS_PER_HOUR});
    Sleep(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next), WaitEvent::kLauncherMain);
    if (std::exchange(ConfigReloadPending, 0) != 0) Pg(ProcessConfigFile, PGC_SIGHUP);
  }
}

}  // namespace firn
