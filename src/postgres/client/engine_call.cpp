#include "postgres/client/engine_call.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/text.h"
#include "postgres/client/credentials.h"
#include "postgres/client/programs.h"
#include "postgres/pg/support.h"
#include "postgres/settings/settings.h"

namespace firn {
namespace {

using protocol::FrameKind;

constexpr size_t kMaxIdleConnections = 2;
constexpr int kMostTries = kMaxIdleConnections + 3;
constexpr int kStartupWaitMs = 15'000;
constexpr int kConnectRetryMs = 5;
constexpr int kDiscardWaitMs = 300;
constexpr int kBriefWaitMs = 10;
constexpr int kSendBufferBytes = 4 << 20;

std::vector<Descriptor> idle_connections;

bool IsReadable(const Descriptor& socket, int timeout_ms) {
  pollfd request{socket.get(), POLLIN, 0};
  return poll(&request, 1, timeout_ms) != 0;
}

// None while the engine is not listening.
Descriptor TryConnect() {
  while (!idle_connections.empty()) {
    Descriptor socket = std::move(idle_connections.back());
    idle_connections.pop_back();
    if (!IsReadable(socket, 0)) return socket;  // Otherwise its engine has ended.
  }
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_un address{AF_UNIX};
  std::memcpy(address.sun_path, protocol::kEngineSocket, sizeof protocol::kEngineSocket);
  if (!socket || connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) return Descriptor();
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &kSendBufferBytes, sizeof kSendBufferBytes);
  return socket;
}

void KeepIdle(Descriptor socket) {
  if (idle_connections.size() < kMaxIdleConnections) idle_connections.push_back(std::move(socket));
}

// After any other answer, or none in time, the connection is out of step and must be closed.
bool ReceivesEmptyReply(const Descriptor& socket) {
  const Buffer expected = protocol::EncodeFrame(FrameKind::kReply, std::monostate{});
  std::string got(expected.view().size(), '\0');
  return IsReadable(socket, kDiscardWaitMs) && recv(socket.get(), got.data(), got.size(), 0) == std::ssize(got) &&
         got == expected.view();
}

void CheckEngineIsInstalled() {
  const char* path = Pg(ProgramPath, kEngineProgram);
  if (access(path, X_OK) == 0) return;
  const std::string reason = std::strerror(errno);
  throw Error(sqlstate::kNotInPrerequisiteState, "could not run the pg_firn engine " + Quoted(path), Sentence(reason),
              "Install pg_firn again: its engine belongs beside its library.");
}

Descriptor Connect() {
  for (int waited = 0; waited < kStartupWaitMs; waited += kConnectRetryMs) {
    if (Descriptor socket = TryConnect()) return socket;
    if (waited == 0) CheckEngineIsInstalled();
    Sleep(kConnectRetryMs, WaitEvent::kEngineStart);
  }
  throw Error(
      sqlstate::kNotInPrerequisiteState, "the pg_firn engine is not running", {},
      "Look for firn-engine in the server's log, and check that max_worker_processes leaves room for a worker.");
}

template <class... Requests>
bool HoldsOneOf(const decltype(protocol::Request::body)& body) {
  return (std::holds_alternative<Requests>(body) || ...);
}

WaitEvent WaitEventFor(const decltype(protocol::Request::body)& body) {
  using namespace protocol;  // NOLINT(google-build-using-namespace)
  if (HoldsOneOf<QueryRequest, LookupRequest, ReadFileRequest>(body)) return WaitEvent::kEngineQuery;
  if (HoldsOneOf<WriteRequest, FinalFilesRequest, SortRowsRequest, ExportRequest>(body)) return WaitEvent::kEngineWrite;
  if (HoldsOneOf<CommitRequest, CreateTableRequest, AlterTableRequest, HistoryRequest, NumberVersionRequest,
                 UpdateTableRequest, RemoteCommitRequest>(body))
    return WaitEvent::kEngineCommit;
  if (HoldsOneOf<CompactRequest, CatchUpRequest, PlanExpiryRequest, ExpireRequest, SweepRequest, DeleteFilesRequest,
                 DeleteTableRequest, CopyTableRequest, EvictRequest>(body))
    return WaitEvent::kEngineMaintenance;
  return WaitEvent::kEngineMetadata;
}

Buffer EncodeRequest(decltype(protocol::Request::body) body, std::string file_tag, const Keyring& keyring) {
  const auto spill_bytes = temp_file_limit < 0 ? std::nullopt : std::optional(int64_t{temp_file_limit} << 10);
  return EncodeFrame(FrameKind::kRequest,
                     protocol::Request{MemoryLimitBytes(), spill_bytes, std::move(file_tag), std::move(body), keyring});
}

}  // namespace

// An engine that is dying still takes connections. A request that it never accepted goes to the next one.
EngineCall::EngineCall(decltype(protocol::Request::body) body, std::string file_tag)
    : wait_event_info_(Pg(WaitEventInfo, WaitEventFor(body))) {
  const Buffer request = EncodeRequest(std::move(body), std::move(file_tag), CurrentKeyring());
  for (int tries = 1;; ++tries) {
    Descriptor socket = Connect();
    if (!AcquireExternalFD()) {
      throw Error(sqlstate::kInsufficientResources, "too many Iceberg scans and writes are open at once", {},
                  "Close some cursors, or raise max_files_per_process.");
    }
    socket_ = std::move(socket);
    try {
      Send(request);
      Receive();
      return;
    } catch (const Error& error) {
      HangUp();
      if (error.code != sqlstate::kSystemError || tries == kMostTries) throw;
    } catch (...) {
      HangUp();
      throw;
    }
  }
}

EngineCall::~EngineCall() { HangUp(); }

void EngineCall::HangUp() {
  if (socket_) ReleaseExternalFD();
  socket_ = Descriptor();
  received_.Clear();
}

void EngineCall::Recycle() {
  ReleaseExternalFD();
  KeepIdle(std::move(socket_));
}

void EngineCall::Lost() {
  HangUp();
  // Not class 08, which tells clients that their own connection is gone.
  throw Error(sqlstate::kSystemError, "lost the connection to the pg_firn engine", "The engine restarts by itself.",
              "Retry the transaction. The server's log says why the engine ended.");
}

void EngineCall::Wait(int event) {
  try {
    Pg(WaitLatchOrSocket, MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | event, socket_.get(), -1L, wait_event_info_);
    ResetLatch(MyLatch);
    CheckForInterrupts();
  } catch (...) {
    HangUp();  // Now, not when the failed transaction is cleaned up.
    throw;
  }
}

void EngineCall::Send(const Buffer& frame) {
  for (std::string_view rest = frame.view(); !rest.empty();) {
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno == EAGAIN || errno == EINTR) {
      Wait(WL_SOCKET_WRITEABLE);
    } else {
      while (true) ReceiveAny();  // The engine says why before it hangs up. Either throws.
    }
  }
}

size_t EngineCall::ReceiveSome(char* out, size_t count) {
  // Most answers come at once, and a wait on the latch too takes five system calls. A signal ends this one as well.
  if (InterruptPending) Wait(WL_SOCKET_READABLE);
  pgstat_report_wait_start(wait_event_info_);
  IsReadable(socket_, kBriefWaitMs);
  pgstat_report_wait_end();
  while (true) {
    const ssize_t got = recv(socket_.get(), out, count, 0);
    if (got > 0) return got;
    if (got == 0 || (errno != EAGAIN && errno != EINTR)) Lost();
    Wait(WL_SOCKET_READABLE);
  }
}

protocol::Frame EngineCall::Receive() {
  while (true) {
    protocol::Frame frame = ReceiveAny();
    if (frame.kind != FrameKind::kCall) return frame;
    try {
      SendBatch(answer_(frame.As<protocol::Call>()));
    } catch (...) {
      HangUp();
      throw;
    }
  }
}

protocol::Frame EngineCall::ReceiveAny() {
  protocol::Frame frame = protocol::ReceiveFrame([&](void* out, size_t count) {
    received_.Read(out, count, [&](char* some, size_t most) { return ReceiveSome(some, most); });
  });
  if (frame.kind != FrameKind::kError) return frame;
  HangUp();
  throw frame.As<Error>();
}

void EngineCall::SendBatch(const protocol::Batch& batch) { Send(EncodeFrame(FrameKind::kBatch, batch)); }

void EngineCall::SendBytes(const Buffer& bytes) { Send(protocol::EncodeFrame(FrameKind::kBytes, bytes)); }

void EngineCall::SendEnd() { Send(protocol::EncodeFrame(FrameKind::kEnd, std::monostate{})); }

std::optional<protocol::Frame> EngineCall::ReceiveUnlessEnd() {
  CheckForInterrupts();
  protocol::Frame frame = Receive();
  if (frame.kind != FrameKind::kEnd) return frame;
  Recycle();
  return std::nullopt;
}

std::unique_ptr<EngineCall> StartQuery(protocol::QueryRequest request) {
  auto call = std::make_unique<EngineCall>(std::move(request));
  call->ReceiveReply<protocol::QueryRequest::Reply>();
  return call;
}

void DiscardFiles(std::vector<std::string> paths, std::vector<std::string> committed_versions) noexcept {
  if (paths.empty() && committed_versions.empty()) return;
  try {
    Descriptor socket = TryConnect();
    const Buffer frame =
        EncodeRequest(protocol::DiscardRequest{std::move(paths), std::move(committed_versions)}, {}, LastKeyring());
    for (std::string_view rest = frame.view(); !rest.empty();) {
      pollfd writable{socket.get(), POLLOUT, 0};
      if (!socket || poll(&writable, 1, kDiscardWaitMs) != 1) return;
      const ssize_t sent = send(socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0) return;
      rest.remove_prefix(sent);
    }
    // Every commit comes here, and a new connection would cost the next statement a new thread in the engine.
    if (ReceivesEmptyReply(socket)) KeepIdle(std::move(socket));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): out of memory, which leaves orphans.
  }
}

}  // namespace firn
