#include "postgres/client/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <sys/mman.h>
#include <algorithm>
#include <csignal>

#include "postgres/client/programs.h"
#include "postgres/client/rest_process.h"
#include "postgres/pg/server.h"
#include "postgres/pg/versions/results.h"
#include "postgres/pg/wait_events.h"
#include "postgres/settings/settings.h"

// Plain C throughout: an error here jumps, and ends the worker.

namespace firn {
namespace {

constexpr int kFirstPauseMs = 10;
constexpr int kLongestPauseMs = 5000;
constexpr int kHealthyLifetimeMs = 200;

EngineProcess* engine_process = nullptr;

pid_t StartEngine() {
  const pid_t engine = StartProgram(
      kEngineProgram, {psprintf(INT64_FORMAT, MemoryLimitBytes()), psprintf(INT64_FORMAT, CacheSizeBytes()),
                       psprintf("%d", StoreTimeoutSeconds()), kHasInfiniteIntervals ? "1" : "0"});
  engine_process->started_at = GetCurrentTimestamp();
  ++engine_process->starts;
  engine_process->pid = engine;
  ereport(LOG, errmsg("started firn-engine with process id %d", engine));
  return engine;
}

void Pause(long milliseconds) {
  const pgsocket rest = RestProcessSocket();
  WaitLatchOrSocket(
      MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH | (rest != PGINVALID_SOCKET ? WL_SOCKET_READABLE : 0),
      rest, milliseconds, WaitEventInfo(WaitEvent::kSupervisorMain));
  ResetLatch(MyLatch);
  CHECK_FOR_INTERRUPTS();
  const bool reloads = ConfigReloadPending != 0;
  if (reloads) {
    ConfigReloadPending = 0;
    ProcessConfigFile(PGC_SIGHUP);
  }
  if (ShutdownRequestPending == 0) TendRestProcess(reloads);
}

// Waits until the engine has ended. Returns true if it was killed, and false if it failed by itself.
bool Supervise(pid_t engine) {
  int status = 0;
  while (waitpid(engine, &status, WNOHANG) != engine) {
    if (ShutdownRequestPending != 0) {
      kill(engine, SIGKILL);
      waitpid(engine, nullptr, 0);
      return true;
    }
    Pause(kLongestPauseMs);
  }
  ereport(LOG, errmsg("firn-engine ended: %s", wait_result_to_str(status)));
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

}  // namespace

const EngineProcess& CurrentEngineProcess() { return *engine_process; }

void RegisterEngineSupervisor() {
  // Unlike PostgreSQL's shared memory, this outlasts the restart after a crash, and so counts that too.
  void* shared = mmap(nullptr, sizeof(EngineProcess), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not map shared memory: %m"));
  engine_process = new (shared) EngineProcess;

  BackgroundWorker worker{};
  strlcpy(worker.bgw_name, "pg_firn engine supervisor", sizeof worker.bgw_name);
  strlcpy(worker.bgw_library_name, "pg_firn", sizeof worker.bgw_library_name);
  strlcpy(worker.bgw_function_name, "firn_supervisor_main", sizeof worker.bgw_function_name);
  worker.bgw_flags = BGWORKER_SHMEM_ACCESS;
  worker.bgw_start_time = BgWorkerStart_PostmasterStart;
  worker.bgw_restart_time = 1;
  RegisterBackgroundWorker(&worker);
}

extern "C" PGDLLEXPORT void firn_supervisor_main(Datum /*argument*/) {
  pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  pqsignal(SIGCHLD, [](int) { SetLatch(MyLatch); });
  BackgroundWorkerUnblockSignals();

  engine_process->pid = 0;
  TendRestProcess(/*has_reloaded=*/false);
  int pause = kFirstPauseMs;
  while (ShutdownRequestPending == 0) {
    const TimestampTz started = GetCurrentTimestamp();
    const bool was_killed = Supervise(StartEngine());
    engine_process->pid = 0;
    const bool was_healthy =
        was_killed || TimestampDifferenceExceeds(started, GetCurrentTimestamp(), kHealthyLifetimeMs);
    pause = was_healthy ? kFirstPauseMs : std::min(2 * pause, kLongestPauseMs);
    ResetLatch(MyLatch);
    if (ShutdownRequestPending == 0) Pause(pause);
  }
  proc_exit(1);  // With 0, a worker that was stopped by hand would never be restarted.
}

}  // namespace firn
