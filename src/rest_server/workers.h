#pragma once

// A worker is a backend that is connected to one database as one role. There is room for few, so they are started on
// demand, reused by the same role, and ended when they are idle or another role needs the room.

#include <boost/asio/awaitable.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>
#include <map>
#include <unordered_set>

#include "protocol/rest_messages.h"

namespace firn::rest_server {

namespace asio = boost::asio;

// Like all of firn-rest, it runs on one thread.
class Workers {
 public:
  Workers(asio::io_context& context, size_t most_workers);

  // Whether a worker has accepted the secret before. It decides only about queues: a worker checks it every time.
  bool IsKnown(const std::string& secret) const { return known_secrets_.contains(secret); }

  // Counts as one of its role's requests while it lives.
  class Place {
   public:
    // Throws a RestResponse if the secret is malformed, or its role has too many requests under way.
    Place(Workers& workers, const std::string& secret);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

   private:
    friend class Workers;

    Workers& workers_;
    protocol::RestLogin login_;
    protocol::RestLogin share_;  // All strangers have the same one.
  };

  // Throws a RestResponse if no worker is to be had.
  asio::awaitable<protocol::RestResponse> Ask(const Place* place, const protocol::RestRequest* request);

 private:
  using Socket = asio::local::stream_protocol::socket;
  using Clock = std::chrono::steady_clock;

  struct Idle {
    protocol::RestLogin login;
    Socket socket;
    Clock::time_point since;
  };

  struct Share {
    size_t requests = 0;
    size_t workers = 0;
  };

  asio::awaitable<void> WaitForRoom(const Place* place, Clock::time_point deadline);
  asio::awaitable<Socket> Take(protocol::RestLogin login, Clock::time_point deadline);
  asio::awaitable<void> WaitForChange(Clock::time_point until);
  asio::awaitable<void> AcceptWorkers();
  asio::awaitable<void> Greet(Socket socket);
  asio::awaitable<void> EndIdleWorkers();

  const size_t most_workers_;
  asio::local::stream_protocol::acceptor acceptor_;
  asio::steady_timer changed_;  // Never expires. Cancelling it wakes all that wait for a change.
  std::list<Idle> idle_;        // The oldest first.
  size_t busy_ = 0;
  std::map<protocol::RestLogin, Share> shares_;
  uint64_t last_ticket_;
  std::map<uint64_t, std::optional<Socket>> awaited_;  // By ticket.
  std::unordered_set<std::string> known_secrets_;
};

}  // namespace firn::rest_server
