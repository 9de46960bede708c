#include "rest_server/workers.h"

#include <poll.h>
#include <unistd.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/cancel_at.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "protocol/frame.h"
#include "rest_server/limits.h"

namespace firn::rest_server {
namespace {

using protocol::RestLogin;
using protocol::RestResponse;
using Socket = asio::local::stream_protocol::socket;

constexpr RestLogin kStrangers;
constexpr std::chrono::milliseconds kLaunchRetryTime(5);

asio::awaitable<protocol::Frame> ReadFrame(Socket* socket) {
  protocol::FrameHeader header;
  co_await asio::async_read(*socket, asio::buffer(&header, sizeof header));
  header.CheckVersion();
  protocol::Frame frame{header.kind};
  co_await asio::async_read(*socket, asio::buffer(frame.payload.Extend(header.length), header.length));
  co_return frame;
}

// An idle worker sends nothing, unless it is ending.
bool HasEnded(Socket& socket) {
  pollfd readable{socket.native_handle(), POLLIN, 0};
  return poll(&readable, 1, 0) != 0;
}

// The supervisor answers at once, so this need not give way to other work.
bool AskSupervisor(const protocol::WorkerLaunch& launch) {
  char has_room = 0;
  if (TEMP_FAILURE_RETRY(write(STDIN_FILENO, &launch, sizeof launch)) != sizeof launch ||
      TEMP_FAILURE_RETRY(read(STDIN_FILENO, &has_room, 1)) != 1) {
    std::_Exit(1);
  }
  return has_room != 0;
}

}  // namespace

Workers::Place::Place(Workers& workers, const std::string& secret) : workers_(workers) {
  const std::optional<RestLogin> login = RestLogin::Of(secret);
  if (!login) throw RestResponse::NotAuthorized();
  login_ = *login;
  share_ = workers.IsKnown(secret) ? login_ : kStrangers;
  size_t& requests = workers.shares_[share_].requests;
  if (requests >= (share_ == kStrangers ? kMostRequestsOfStrangers : kMostRequestsOfRole))
    throw RestResponse::Unavailable("too many requests are under way");
  ++requests;
}

Workers::Place::~Place() {
  if (--workers_.shares_[share_].requests == 0) workers_.shares_.erase(share_);
}

Workers::Workers(asio::io_context& context, size_t most_workers)
    : most_workers_(most_workers),
      acceptor_(context),
      changed_(context, Clock::time_point::max()),
      last_ticket_(static_cast<uint64_t>(getpid()) << 32) {  // An earlier firn-rest's workers may still be starting.
  unlink(protocol::kRestSocket);
  acceptor_ = asio::local::stream_protocol::acceptor(context, protocol::kRestSocket);
  asio::co_spawn(context, AcceptWorkers(), asio::detached);
  asio::co_spawn(context, EndIdleWorkers(), asio::detached);
}

asio::awaitable<RestResponse> Workers::Ask(const Place* place, const protocol::RestRequest* request) {
  const Clock::time_point deadline = Clock::now() + kTimeForWorker;
  co_await WaitForRoom(place, deadline);
  ++busy_;
  ++shares_[place->share_].workers;
  RestResponse response;
  try {
    Socket socket = co_await Take(place->login_, deadline);
    const Buffer frame = protocol::EncodeFrame(protocol::FrameKind::kRequest, *request);
    // A worker that could not log in has sent its refusal and gone, so a failure to send says nothing.
    co_await asio::async_write(socket, asio::buffer(frame.view()), asio::as_tuple);
    const protocol::Frame answer = co_await ReadFrame(&socket);
    response = answer.As<RestResponse>();
    if (answer.kind == protocol::FrameKind::kReply) idle_.push_back({place->login_, std::move(socket), Clock::now()});
  } catch (RestResponse& refusal) {
    response = std::move(refusal);
  } catch (const std::exception&) {
    response = RestResponse::Failure(500, "CommitStateUnknownException", "the worker ended before it had answered");
  }
  --busy_;
  --shares_[place->share_].workers;
  changed_.cancel();
  if (response.status == 401) known_secrets_.erase(request->secret);
  if (response.status < 400) known_secrets_.insert(request->secret);
  co_return response;
}

// No role gets all workers, and strangers get one between them, so there is always a turn for the others.
asio::awaitable<void> Workers::WaitForRoom(const Place* place, Clock::time_point deadline) {
  const size_t allowed = place->share_ == kStrangers ? 1 : std::max<size_t>(most_workers_ - 1, 1);
  while (busy_ >= most_workers_ || shares_[place->share_].workers >= allowed) {
    if (Clock::now() >= deadline) throw RestResponse::Unavailable("all workers are busy. See firn.rest_workers.");
    co_await WaitForChange(deadline);
  }
}

asio::awaitable<Socket> Workers::Take(RestLogin login, Clock::time_point deadline) {
  idle_.remove_if([](Idle& worker) { return HasEnded(worker.socket); });
  if (const auto idle = std::ranges::find(idle_, login, &Idle::login); idle != idle_.end()) {
    Socket socket = std::move(idle->socket);
    idle_.erase(idle);
    co_return socket;
  }
  if (busy_ + idle_.size() > most_workers_) idle_.pop_front();

  const uint64_t ticket = ++last_ticket_;
  while (!AskSupervisor({login, ticket})) {
    if (Clock::now() >= deadline)
      throw RestResponse::Unavailable("no background worker is free. Raise max_worker_processes.");
    if (!idle_.empty()) idle_.pop_front();
    co_await WaitForChange(Clock::now() + kLaunchRetryTime);
  }
  const std::optional<Socket>& arrived = awaited_[ticket];
  const Clock::time_point too_late = Clock::now() + kTimeForWorker;
  while (!arrived && Clock::now() < too_late) co_await WaitForChange(too_late);
  std::optional<Socket> socket = std::move(awaited_.extract(ticket).mapped());
  if (!socket) throw RestResponse::Unavailable("the database system does not accept connections yet");
  co_return *std::move(socket);
}

asio::awaitable<void> Workers::WaitForChange(Clock::time_point until) {
  co_await changed_.async_wait(asio::cancel_at(until, asio::as_tuple));
}

asio::awaitable<void> Workers::AcceptWorkers() {
  while (true) {
    auto [failure, socket] = co_await acceptor_.async_accept(asio::as_tuple);
    if (!failure) asio::co_spawn(acceptor_.get_executor(), Greet(std::move(socket)), asio::detached);
  }
}

asio::awaitable<void> Workers::Greet(Socket socket) {
  const protocol::Frame greeting = co_await ReadFrame(&socket);
  const auto awaited = awaited_.find(greeting.As<uint64_t>());
  if (awaited == awaited_.end()) co_return;
  awaited->second = std::move(socket);
  changed_.cancel();
}

asio::awaitable<void> Workers::EndIdleWorkers() {
  asio::steady_timer timer(acceptor_.get_executor());
  while (true) {
    timer.expires_at((idle_.empty() ? Clock::now() : idle_.front().since) + kWorkerIdleTime);
    co_await timer.async_wait();
    idle_.remove_if([](const Idle& worker) { return worker.since + kWorkerIdleTime <= Clock::now(); });
  }
}

}  // namespace firn::rest_server
