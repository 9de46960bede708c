#pragma once

#include <memory>
#include <mutex>
#include "common/descriptor.h"
#include "protocol/frame.h"

namespace firn::engine {

// The engine's end of a connection. Calls block, and throw Error once the backend has hung up.
// Several threads may send at once, beside one that receives.
class Channel {
 public:
  explicit Channel(Descriptor socket);

  int socket() const { return socket_.get(); }
  protocol::Frame Receive();
  void Send(protocol::FrameKind kind, const auto& payload) { SendBytes(protocol::EncodeFrame(kind, payload).view()); }

  // A frame with no payload, which waits for the next one.
  void SendWithNext(protocol::FrameKind kind) { waiting_ = protocol::EncodeFrame(kind, std::monostate{}); }

 private:
  void SendBytes(std::string_view bytes);

  Descriptor socket_;
  protocol::ReceiveBuffer received_;
  Buffer waiting_;
  std::unique_ptr<std::mutex> sending_ = std::make_unique<std::mutex>();
};

}  // namespace firn::engine
