#include "postgres/rest/worker.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "common/descriptor.h"
#include "common/text.h"
#include "common/url.h"
#include "postgres/catalog/rest_secrets.h"
#include "postgres/pg/message_encoding.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/rest/routes.h"
#include "postgres/settings/settings.h"
#include "protocol/frame.h"

extern "C" {
#include "tcop/tcopprot.h"
#include "utils/timeout.h"
}

namespace firn {
namespace {

using protocol::FrameKind;
using protocol::RestRequest;
using protocol::RestResponse;

// A request that waits for a lock holds one of few workers, and the application's statements may queue behind it.
constexpr int kLongestRestLockWaitMs = 5000;

Descriptor rest_socket;

void WaitForRestSocket(int event) {
  Pg(WaitLatchOrSocket, MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | event, rest_socket.get(), -1L,
     Pg(WaitEventInfo, WaitEvent::kRestWorkerMain));
  ResetLatch(MyLatch);
  QueryCancelPending = 0;  // As in an idle backend, there is nothing to cancel.
  CheckForInterrupts();
}

// Moves `count` bytes with `step`. The worker ends when firn-rest hangs up, which is how it is told to.
void Transfer(size_t count, int event, const auto& step) {
  for (size_t done = 0; done < count;) {
    const ssize_t moved = step(done);
    if (moved > 0) {
      done += moved;
    } else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
      WaitForRestSocket(event);
    } else {
      proc_exit(0);
    }
  }
}

void SendToRest(FrameKind kind, const auto& payload) {
  const Buffer frame = protocol::EncodeFrame(kind, payload);
  Transfer(frame.size(), WL_SOCKET_WRITEABLE, [&](size_t done) {
    return send(rest_socket.get(), frame.data() + done, frame.size() - done, MSG_NOSIGNAL | MSG_DONTWAIT);
  });
}

RestRequest ReceiveFromRest() {
  return protocol::ReceiveFrame([](void* out, size_t count) {
           Transfer(count, WL_SOCKET_READABLE, [&](size_t done) {
             return recv(rest_socket.get(), static_cast<char*>(out) + done, count - done, MSG_DONTWAIT);
           });
         })
      .As<RestRequest>();
}

void ConnectToRest(uint64_t ticket) {
  rest_socket = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{AF_UNIX};
  std::memcpy(address.sun_path, protocol::kRestSocket, sizeof protocol::kRestSocket);
  if (connect(rest_socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) proc_exit(0);
  SendToRest(FrameKind::kAccepted, ticket);
}

// PostgreSQL ends a process that may not log in, so its log hook is the last chance to tell the client.
void LogIn(const protocol::RestLogin& login) {
  static emit_log_hook_type previous = nullptr;
  previous = std::exchange(emit_log_hook, [](ErrorData* report) {
    if (previous != nullptr) previous(report);
    if (report->elevel != FATAL) return;
    const std::string_view code = unpack_sql_state(report->sqlerrcode);
    const bool may_pass = code == sqlstate::kTooManyConnections || code.starts_with("57");
    const Buffer frame =
        protocol::EncodeFrame(FrameKind::kError, may_pass ? RestResponse::Unavailable("no connection is to be had")
                                                          : RestResponse::NotAuthorized());
    send(rest_socket.get(), frame.data(), frame.size(), MSG_NOSIGNAL);
  });
  Pg(BackgroundWorkerInitializeConnectionByOid, login.database, login.role, uint32{0});
  emit_log_hook = previous;
}

// A worker outlasts a request, so what PostgreSQL checks when a role connects is checked for each.
bool MayStillLogIn() {
  HeapTuple role = Pg(SearchSysCacheCopy, AUTHOID, ObjectIdGetDatum(GetSessionUserId()), Datum{0}, Datum{0}, Datum{0});
  HeapTuple database =
      Pg(SearchSysCacheCopy, DATABASEOID, ObjectIdGetDatum(MyDatabaseId), Datum{0}, Datum{0}, Datum{0});
  if (role == nullptr || database == nullptr) return false;
  bool never_expires = false;
  const Datum valid_until =
      Pg(SysCacheGetAttr, AUTHOID, role, AttrNumber{Anum_pg_authid_rolvaliduntil}, &never_expires);
  return static_cast<Form_pg_authid>(GETSTRUCT(role))->rolcanlogin &&
         (never_expires || DatumGetTimestampTz(valid_until) >= GetCurrentTimestamp()) &&
         static_cast<Form_pg_database>(GETSTRUCT(database))->datallowconn &&
         Pg(object_aclcheck, DatabaseRelationId, MyDatabaseId, GetSessionUserId(), ACL_CONNECT) == ACLCHECK_OK;
}

RestResponse AnswerInTransaction(const RestRequest& request) {
  const int timeout_ms = CurrentRestSettings().timeout_seconds * 1000;
  Pg([&] {
    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
    XactIsoLevel = XACT_READ_COMMITTED;
    PrepareMessageEncoding();
    PushActiveSnapshot(GetTransactionSnapshot());
    enable_timeout_after(STATEMENT_TIMEOUT, timeout_ms);
  });
  if (!IsRestSecret(request.secret) || !MayStillLogIn() ||
      (request.role && *request.role != ToUtf8(Pg(GetUserNameFromId, GetSessionUserId(), false)))) {
    throw RestResponse::NotAuthorized();
  }
  RestResponse response = request.method.empty() ? RestResponse() : Route(request);
  Pg([] {
    PopActiveSnapshot();
    CommitTransactionCommand();
  });
  return response;
}

// For pg_stat_activity and the log, in which a client's bytes could forge a line.
std::string DescribeRequest(const RestRequest& request) {
  std::string text = request.method.empty() ? "login" : request.method + " ";
  for (const std::string& part : request.path) text += "/" + PercentEncoded(part);
  return text;
}

RestResponse AnswerRestRequest(const RestRequest& request) {
  const std::string description = DescribeRequest(request);
  debug_query_string = description.c_str();
  Pg(pgstat_report_activity, STATE_RUNNING, debug_query_string);
  RestResponse response;
  try {
    response = AnswerInTransaction(request);
  } catch (RestResponse& refusal) {
    response = std::move(refusal);
  } catch (...) {
    response = ResponseFor(CaughtError(), request);
  }
  Pg([] {
    disable_all_timeouts(/*keep_indicators=*/false);
    QueryCancelPending = 0;
    AbortOutOfAnyTransaction();
    pgstat_report_stat(/*force=*/false);
    pgstat_report_activity(STATE_IDLE, nullptr);
  });
  if (response.status == 401 || response.status >= 500) {
    const OwnedContext scratch;
    const InContext scope(scratch.get());
    Log(std::format("REST request {} failed: {}", description, response.body));
  }
  debug_query_string = nullptr;
  return response;
}

}  // namespace

void RunRestWorker() {
  protocol::WorkerLaunch launch;
  std::memcpy(&launch, MyBgworkerEntry->bgw_extra, sizeof launch);
  ConnectToRest(launch.ticket);
  LogIn(launch.login);
  Pg(pgstat_report_appname, "pg_firn REST");
  const std::string lock_wait_ms =
      std::to_string(LockTimeout > 0 ? std::min(LockTimeout, kLongestRestLockWaitMs) : kLongestRestLockWaitMs);
  for (const auto& [name, value] :
       {std::pair("lock_timeout", lock_wait_ms.c_str()), {"firn.branch", "main"}, {"firn.allow_rewrite", "off"}}) {
    Pg(SetConfigOption, name, value, PGC_SUSET, PGC_S_OVERRIDE);
  }
  while (true) {
    const RestRequest request = ReceiveFromRest();
    if (std::exchange(ConfigReloadPending, 0) != 0) Pg(ProcessConfigFile, PGC_SIGHUP);
    SendToRest(FrameKind::kReply, AnswerRestRequest(request));
  }
}

}  // namespace firn
