#include "rest_server/listener.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <csignal>
#include <cstdio>
#include <set>

#include <boost/asio/ip/v6_only.hpp>
#include "common/error.h"
#include "common/text.h"
#include "common/url.h"
#include "rest_server/limits.h"

namespace firn::rest_server {
namespace {

using asio::ip::tcp;

constexpr std::chrono::milliseconds kAcceptRetryTime(100);

std::set<tcp::endpoint> Resolve(asio::io_context& context, const std::string& address) {
  const HostAndPort parts = HostAndPort::Of(address).value();  // The setting has been checked.
  std::set<tcp::endpoint> endpoints;
  for (const auto& found : tcp::resolver(context).resolve(parts.host == "*" ? "" : parts.host,
                                                          std::to_string(parts.port), tcp::resolver::passive)) {
    endpoints.insert(found.endpoint());
  }
  return endpoints;
}

tcp::acceptor Listen(asio::io_context& context, const tcp::endpoint& endpoint) {
  tcp::acceptor acceptor(context, endpoint.protocol());
  acceptor.set_option(tcp::acceptor::reuse_address(true));
  if (endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(true));
  acceptor.bind(endpoint);
  acceptor.listen();
  return acceptor;
}

}  // namespace

Listener::Listener(asio::io_context& context, ListenerSettings settings, Workers& workers)
    : settings_(std::move(settings)), workers_(workers), reload_(context, SIGHUP) {
  LoadCertificate();
  const std::set<tcp::endpoint> endpoints = Resolve(context, settings_.address);
  const auto is_loopback = [](const tcp::endpoint& endpoint) { return endpoint.address().is_loopback(); };
  if (!tls_ && !settings_.allows_plain_http && !std::ranges::all_of(endpoints, is_loopback)) {
    throw Error(sqlstate::kInvalidParameterValue,
                "not listening on " + Quoted(settings_.address) + " without TLS, since secrets would cross the network",
                {}, "Set firn.rest_cert_file and firn.rest_key_file, or firn.rest_allow_plain_http behind a proxy.");
  }
  bool listens = false;
  for (const tcp::endpoint& endpoint : endpoints) {
    try {
      asio::co_spawn(context, Accept(Listen(context, endpoint)), asio::detached);
      listens = true;
    } catch (const boost::system::system_error& error) {
      // A name may have an address of IPv6 on a machine that has none.
      if (!listens || error.code() == asio::error::address_in_use) throw;
    }
  }
  asio::co_spawn(context, ReloadOnSignal(), asio::detached);
}

void Listener::LoadCertificate() try {
  if (settings_.certificate_file.empty() && settings_.key_file.empty()) return;
  auto tls = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
  tls->set_password_callback([](size_t, asio::ssl::context::password_purpose) { return ""; });  // Nobody can be asked.
  tls->use_certificate_chain_file(settings_.certificate_file);
  tls->use_private_key_file(settings_.key_file, asio::ssl::context::pem);
  tls_ = std::move(tls);
} catch (const boost::system::system_error& error) {
  throw Error(sqlstate::kInvalidParameterValue,
              "could not load the certificate " + Quoted(settings_.certificate_file) + " with the key " +
                  Quoted(settings_.key_file) + ": " + error.code().message(),
              {}, "firn.rest_cert_file and firn.rest_key_file must name PEM files, the key without a passphrase.");
}

asio::awaitable<void> Listener::ReloadOnSignal() {
  while (true) {
    co_await reload_.async_wait();
    try {
      LoadCertificate();
    } catch (const Error& error) {
      std::fprintf(stderr, "firn-rest: %s. The earlier certificate stays in use.\n", error.what());
    }
  }
}

asio::awaitable<void> Listener::Accept(tcp::acceptor acceptor) {
  asio::steady_timer pause(acceptor.get_executor());
  while (true) {
    auto [failure, socket] = co_await acceptor.async_accept(asio::as_tuple);
    if (failure) {
      pause.expires_after(kAcceptRetryTime);
      co_await pause.async_wait();
    } else if (MakeRoom()) {
      const auto connection = connections_.emplace_back(std::make_shared<Connection>(std::move(socket), workers_));
      asio::co_spawn(acceptor.get_executor(), connection->Serve(tls_),
                     [this, connection](const std::exception_ptr&) { connections_.remove(connection); });
    }
  }
}

// Refusing the newcomer would let anyone who opens enough connections keep all others out.
bool Listener::MakeRoom() {
  if (connections_.size() < kMostConnections) return true;
  const auto cheapest = std::ranges::min_element(connections_, {}, &Connection::standing);
  if ((*cheapest)->standing() == Connection::Standing::kBusy) return false;
  (*cheapest)->Close();
  connections_.erase(cheapest);
  return true;
}

}  // namespace firn::rest_server
