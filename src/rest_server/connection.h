#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <memory>

#include "rest_server/workers.h"

namespace firn::rest_server {

// One client's connection, and the HTTP on it.
class Connection {
 public:
  // How much is lost if it is closed to make room for another.
  enum class Standing : uint8_t { kStranger, kIdle, kBusy };

  Connection(asio::ip::tcp::socket socket, Workers& workers) : tcp_(std::move(socket)), workers_(workers) {}

  // Answers requests until either side ends the connection. `tls` is null for plain HTTP.
  asio::awaitable<void> Serve(std::shared_ptr<asio::ssl::context> tls);

  Standing standing() const { return standing_; }
  void Close() { tcp_.close(); }

 private:
  template <class Stream>
  asio::awaitable<void> ServeOn(Stream* stream);
  template <class Stream, class Parser>
  asio::awaitable<protocol::RestResponse> Answer(Stream* stream, Parser* parser);
  template <class Stream, class Parser>
  asio::awaitable<std::string> ReadBody(Stream* stream, Parser* parser, size_t most_bytes);
  asio::awaitable<protocol::RestResponse> Check(protocol::RestRequest check);
  asio::awaitable<void> Linger();

  boost::beast::tcp_stream tcp_;
  boost::beast::flat_buffer received_;
  Workers& workers_;
  Standing standing_ = Standing::kStranger;
};

}  // namespace firn::rest_server
