// firn-rest: the HTTP side of the REST catalog. It runs in a cluster's data directory, started by pg_firn's supervisor.
// It holds no credentials and reads no table: workers, which are backends, answer the requests.

#include <csignal>
#include <cstdio>

#include "common/error.h"
#include "rest_server/listener.h"

int main(int argc, char** argv) {
  if (argc != 6) {
    std::fputs("firn-rest is started by the pg_firn extension, not by hand\n", stderr);
    return firn::protocol::kRestMisconfigured;
  }
  try {
    std::signal(SIGPIPE, SIG_IGN);
    boost::asio::io_context context(1);
    firn::rest_server::Workers workers(context, std::stoul(argv[5]));
    const firn::rest_server::ListenerSettings settings{argv[1], argv[2], argv[3], std::stoi(argv[4]) != 0};
    firn::rest_server::Listener listener(context, settings, workers);
    std::fprintf(stderr, "firn-rest: listening on %s\n", argv[1]);
    context.run();
  } catch (const firn::Error& error) {
    std::fprintf(stderr, "firn-rest: %s. %s\n", error.what(), error.hint.c_str());
    return firn::protocol::kRestMisconfigured;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "firn-rest: could not listen on %s: %s\n", argv[1], error.what());
  }
  return 1;
}
