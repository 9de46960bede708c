#include "engine/server/channel.h"

#include <sys/socket.h>

#include <cerrno>

#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

size_t Transferred(ssize_t result) {
  if (result > 0) return result;
  if (result < 0 && errno == EINTR) return 0;
  throw Error(sqlstate::kConnectionFailure, "the backend hung up");
}

}  // namespace

Channel::Channel(Descriptor socket) : socket_(std::move(socket)) {
  const int bytes = 4 << 20;  // The system may grant less.
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

protocol::Frame Channel::Receive() {
  return protocol::ReceiveFrame([&](void* out, size_t count) {
    CheckMayAllocate(count, /*copies=*/3);  // As received, as decoded, and where it goes from there.
    received_.Read(out, count, [&](char* some, size_t most) {
      size_t got = 0;
      while (got == 0) got = Transferred(recv(socket_.get(), some, most, 0));
      return got;
    });
  });
}

void Channel::SendBytes(std::string_view bytes) {
  const std::lock_guard lock(*sending_);
  Buffer both = std::exchange(waiting_, {});
  if (both.size() > 0) {
    both.Append(bytes);
    bytes = both.view();
  }
  while (!bytes.empty())
    bytes.remove_prefix(Transferred(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL)));
}

}  // namespace firn::engine
