#include "postgres/client/rest_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "postgres/client/programs.h"
#include "postgres/pg/databases.h"
#include "postgres/settings/settings.h"
#include "protocol/rest_messages.h"

namespace firn {
namespace {

constexpr int64_t kLeastMicrosBetweenRestStarts = USECS_PER_SEC;

struct RestProcess {
  pid_t pid = 0;
  pgsocket socket = PGINVALID_SOCKET;
  char* settings = nullptr;  // That it was last started with.
  TimestampTz next_start = 0;
};

RestProcess rest_process;

char* DescribeRestSettings() {
  const RestSettings& settings = CurrentRestSettings();
  return psprintf("%s\n%s\n%s\n%d\n%d", settings.address, settings.certificate_file, settings.key_file,
                  static_cast<int>(settings.allows_plain_http), settings.workers);
}

void StartRestProcess() {
  const RestSettings& settings = CurrentRestSettings();
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES), errmsg("could not start firn-rest: %m"));
  const pid_t pid = StartProgram(kRestProgram,
                                 {settings.address, settings.certificate_file, settings.key_file,
                                  settings.allows_plain_http ? "1" : "0", psprintf("%d", settings.workers)},
                                 ends[1]);
  close(ends[1]);
  rest_process = {pid, ends[0], DescribeRestSettings(), GetCurrentTimestamp() + kLeastMicrosBetweenRestStarts};
  ereport(LOG, errmsg("started firn-rest with process id %d", pid));
}

void EndRestProcess(bool is_wanted) {
  int status = 0;
  kill(rest_process.pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(rest_process.pid, &status, 0));
  ereport(LOG, errmsg("firn-rest ended: %s", is_wanted ? "its settings have changed" : wait_result_to_str(status)));
  close(rest_process.socket);
  unlink(protocol::kRestSocket);
  const bool is_misconfigured = WIFEXITED(status) && WEXITSTATUS(status) == protocol::kRestMisconfigured;
  rest_process = {.next_start = is_misconfigured ? DT_NOEND : rest_process.next_start};
}

bool LaunchRestWorker(const protocol::WorkerLaunch& launch) {
  BackgroundWorker worker = DescribeWorker("pg_firn REST worker", kRestWorkerFunction);
  worker.bgw_start_time = BgWorkerStart_ConsistentState;
  worker.bgw_restart_time = BGW_NEVER_RESTART;
  std::memcpy(worker.bgw_extra, &launch, sizeof launch);
  return RegisterDynamicBackgroundWorker(&worker, nullptr);
}

// Returns false once firn-rest has closed its end, which it does only by ending.
bool AnswerRestProcess() {
  protocol::WorkerLaunch launch;
  const ssize_t got = recv(rest_process.socket, &launch, sizeof launch, MSG_DONTWAIT);
  if (got < 0) return errno == EAGAIN || errno == EINTR;
  const char has_room = got == sizeof launch && LaunchRestWorker(launch) ? 1 : 0;
  return got > 0 && send(rest_process.socket, &has_room, 1, MSG_NOSIGNAL) == 1;
}

}  // namespace

void TendRestProcess(bool has_reloaded) {
  if (IsBinaryUpgrade) return;  // pg_upgrade starts each cluster for itself alone, and no client may commit to it.
  if (rest_process.pid != 0 && !AnswerRestProcess()) EndRestProcess(/*is_wanted=*/false);
  if (has_reloaded) {
    if (rest_process.pid != 0 && std::strcmp(rest_process.settings, DescribeRestSettings()) != 0)
      EndRestProcess(/*is_wanted=*/true);
    if (rest_process.pid != 0) kill(rest_process.pid, SIGHUP);  // It reads its certificate again.
    rest_process.next_start = 0;
  }
  if (rest_process.pid == 0 && *CurrentRestSettings().address != '\0' &&
      GetCurrentTimestamp() >= rest_process.next_start) {
    StartRestProcess();
  }
}

pgsocket RestProcessSocket() { return rest_process.socket; }

}  // namespace firn
