#pragma once

#include <boost/asio/signal_set.hpp>
#include <list>
#include <memory>
#include <string>

#include "rest_server/connection.h"

namespace firn::rest_server {

// The settings firn.rest_*.
struct ListenerSettings {
  std::string address;  // HOST:PORT
  std::string certificate_file;
  std::string key_file;
  bool allows_plain_http = false;
};

// Accepts connections on each address of the host, and keeps their number within the limit.
class Listener {
 public:
  // Throws Error for settings that cannot work, and std::exception if the port cannot be had.
  Listener(asio::io_context& context, ListenerSettings settings, Workers& workers);

 private:
  void LoadCertificate();
  asio::awaitable<void> ReloadOnSignal();
  asio::awaitable<void> Accept(asio::ip::tcp::acceptor acceptor);
  bool MakeRoom();

  const ListenerSettings settings_;
  Workers& workers_;
  asio::signal_set reload_;
  std::shared_ptr<asio::ssl::context> tls_;
  std::list<std::shared_ptr<Connection>> connections_;  // The oldest first.
};

}  // namespace firn::rest_server
