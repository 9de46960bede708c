#include "engine/server/server.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <chrono>
#include <cstdio>
#include <thread>

#include "engine/server/session.h"
#include "protocol/frame.h"
#include "storage/local_store.h"

namespace firn::engine {

Descriptor Listen() {
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{AF_UNIX};
  std::memcpy(address.sun_path, protocol::kEngineSocket, sizeof protocol::kEngineSocket);
  if (!listener || bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      chmod(protocol::kEngineSocket, S_IRUSR | S_IWUSR) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    throw storage::FileError("listen on", protocol::kEngineSocket);
  }
  return listener;
}

void Serve(Engine& engine, const Descriptor& listener) {
  HangUpWatcher watcher;
  while (true) {
    try {
      Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket) throw storage::FileError("accept a connection on", protocol::kEngineSocket);
      std::thread(RunSession, std::ref(engine), std::ref(watcher), Channel(std::move(socket))).detach();
    } catch (const std::exception& error) {
      // Probably out of descriptors or threads. Running requests will free some, so try again.
      std::fprintf(stderr, "firn-engine: %s\n", error.what());
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }
}

}  // namespace firn::engine
