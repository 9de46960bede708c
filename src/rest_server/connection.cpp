#include "rest_server/connection.h"

#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http.hpp>
#include <format>

#include "rest_server/limits.h"
#include "rest_server/requests.h"

namespace firn::rest_server {
namespace {

namespace http = boost::beast::http;
using protocol::RestRequest;
using protocol::RestResponse;

constexpr std::chrono::seconds kLingerTime(2);

RestResponse TooLarge(size_t most_bytes) {
  return RestResponse::Failure(413, "BadRequestException",
                               std::format("the body of this request may have {} bytes at most", most_bytes));
}

// Throws a RestResponse for a failure that the client should hear of, and otherwise ends the connection.
void CheckRead(const boost::system::error_code& failure, size_t most_body_bytes) {
  if (!failure) return;
  if (failure == http::error::body_limit) throw TooLarge(most_body_bytes);
  if (failure == http::error::header_limit) {
    throw RestResponse::Failure(431, "BadRequestException",
                                std::format("the header of a request may have {} bytes at most", kMostHeaderBytes));
  }
  const bool is_malformed = failure.category() == make_error_code(http::error::bad_method).category() &&
                            failure != http::error::end_of_stream && failure != http::error::partial_message;
  if (is_malformed) throw RestResponse::Failure(400, "BadRequestException", "malformed HTTP: " + failure.message());
  throw boost::system::system_error(failure);
}

http::response<http::string_body> ToHttp(RestResponse answer, bool is_head, bool keeps_alive) {
  http::response<http::string_body> response(static_cast<http::status>(answer.status), 11);
  response.keep_alive(keeps_alive);
  if (!answer.etag.empty()) response.set(http::field::etag, answer.etag);
  if (answer.status == 401) response.set(http::field::www_authenticate, "Bearer");
  if (answer.status == 503) response.set(http::field::retry_after, "1");
  if (answer.status == 204 || answer.status == 304) return response;
  response.set(http::field::content_type, "application/json");
  if (!is_head) response.body() = std::move(answer.body);
  response.prepare_payload();
  return response;
}

}  // namespace

asio::awaitable<void> Connection::Serve(std::shared_ptr<asio::ssl::context> tls) {
  tcp_.socket().set_option(asio::ip::tcp::no_delay(true));
  tcp_.expires_after(kTimeForFirstHeader);
  if (tls) {
    asio::ssl::stream<boost::beast::tcp_stream&> stream(tcp_, *tls);
    co_await stream.async_handshake(asio::ssl::stream_base::server);
    co_await ServeOn(&stream);
  } else {
    co_await ServeOn(&tcp_);
  }
  co_await Linger();
}

template <class Stream>
asio::awaitable<void> Connection::ServeOn(Stream* stream) {
  for (bool keeps_alive = true; keeps_alive; tcp_.expires_after(kTimeForNextHeader)) {
    http::request_parser<http::string_body> parser;
    parser.header_limit(kMostHeaderBytes);
    parser.body_limit(kMostBodyBytes);
    RestResponse answer;
    try {
      answer = co_await Answer(stream, &parser);
    } catch (RestResponse& refusal) {
      answer = std::move(refusal);
    }
    keeps_alive = parser.is_done() && parser.keep_alive();
    const auto response = ToHttp(std::move(answer), parser.get().method() == http::verb::head, keeps_alive);
    tcp_.expires_after(kTimeForBody);
    co_await http::async_write(*stream, response);
    if (standing_ == Standing::kBusy) standing_ = Standing::kIdle;
  }
}

template <class Stream, class Parser>
asio::awaitable<RestResponse> Connection::Answer(Stream* stream, Parser* parser) {
  CheckRead(std::get<0>(co_await http::async_read_header(*stream, received_, *parser, asio::as_tuple)), kMostBodyBytes);
  const auto& header = parser->get();
  const std::string authorization = header[http::field::authorization];
  RestRequest request = RequestFor(header.method_string(), header.target(), authorization);
  if (IsTokenRequest(request)) {
    const RestRequest check = CheckForToken(co_await ReadBody(stream, parser, kMostFormBytes), authorization);
    co_return TokenResponse(check, co_await Check(check));
  }

  // A stranger's body is not even read.
  if (!workers_.IsKnown(request.secret)) {
    const RestRequest check{request.secret};
    if (RestResponse outcome = co_await Check(check); outcome.status >= 400) co_return outcome;
  }
  const Workers::Place place(workers_, request.secret);
  standing_ = Standing::kBusy;
  request.if_none_match = header[http::field::if_none_match];
  request.body = co_await ReadBody(stream, parser, kMostBodyBytes);
  CheckJsonLimits(request.body);
  co_return co_await workers_.Ask(&place, &request);
}

template <class Stream, class Parser>
asio::awaitable<std::string> Connection::ReadBody(Stream* stream, Parser* parser, size_t most_bytes) {
  if (parser->is_done()) co_return "";
  if (parser->content_length().value_or(0) > most_bytes) throw TooLarge(most_bytes);
  parser->body_limit(most_bytes);
  tcp_.expires_after(kTimeForBody);
  if (boost::beast::iequals(parser->get()[http::field::expect], "100-continue"))
    co_await asio::async_write(*stream, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")));
  CheckRead(std::get<0>(co_await http::async_read(*stream, received_, *parser, asio::as_tuple)), most_bytes);
  co_return std::move(parser->get().body());
}

asio::awaitable<RestResponse> Connection::Check(RestRequest check) {
  try {
    const Workers::Place place(workers_, check.secret);
    co_return co_await workers_.Ask(&place, &check);
  } catch (RestResponse& refusal) {
    co_return std::move(refusal);
  }
}

// Closing a socket that has unread bytes resets it, and the client would lose the refusal that we have just sent.
asio::awaitable<void> Connection::Linger() {
  tcp_.socket().shutdown(asio::socket_base::shutdown_send);
  tcp_.expires_after(kLingerTime);
  std::array<char, 16 << 10> unread{};
  while (!std::get<0>(co_await tcp_.async_read_some(asio::buffer(unread), asio::as_tuple))) {
  }
}

}  // namespace firn::rest_server
