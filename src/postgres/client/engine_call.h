#pragma once

#include <memory>
#include <string>
#include <vector>

#include <functional>
#include "common/descriptor.h"
#include "protocol/frame.h"
#include "protocol/request.h"

namespace firn {

// One request to the engine, from its start to its last frame. Every wait honours query cancel and timeouts.
// Destroying it before then hangs up, which cancels the engine's work. The engine's errors are thrown as Error.
class EngineCall {
 public:
  // A request that writes files needs the transaction's FileTag.
  explicit EngineCall(decltype(protocol::Request::body) body, std::string file_tag = {});
  EngineCall(const EngineCall&) = delete;
  EngineCall& operator=(const EngineCall&) = delete;
  ~EngineCall();

  void SendBatch(const protocol::Batch& batch);
  void SendBytes(const Buffer& bytes);
  void SendEnd();

  // From now on, `answer` is called for each protocol::Call that comes while another frame is awaited.
  void AnswerCallsWith(std::function<protocol::Batch(const protocol::Call&)> answer) { answer_ = std::move(answer); }
  bool answers_calls() const { return answer_ != nullptr; }

  // The Reply frame, when batches follow it.
  template <class Reply>
  Reply ReceiveReply() {
    return Receive().As<Reply>();
  }
  // The Reply frame, when it is the last one.
  template <class Reply>
  Reply Finish() {
    auto reply = ReceiveReply<Reply>();
    Recycle();
    return reply;
  }
  // Keeps the connection for another request. The last frame has been received.
  void Recycle();

  // False at the end.
  bool ReceiveBatch(protocol::Batch& batch) { return ReceivePiece(batch); }

  template <class Piece>
  bool ReceivePiece(Piece& piece) {
    const std::optional<protocol::Frame> frame = ReceiveUnlessEnd();
    if (frame) piece = frame->As<Piece>();
    return frame.has_value();
  }

 private:
  void Send(const Buffer& frame);
  protocol::Frame Receive();
  protocol::Frame ReceiveAny();
  std::optional<protocol::Frame> ReceiveUnlessEnd();
  size_t ReceiveSome(char* out, size_t count);
  void Wait(int event);
  [[noreturn]] void Lost();
  void HangUp();

  const uint32_t wait_event_info_;
  Descriptor socket_;
  protocol::ReceiveBuffer received_;
  std::function<protocol::Batch(const protocol::Call&)> answer_;
};

template <class Request>
typename Request::Reply AskEngine(Request request, std::string file_tag) {
  return EngineCall(std::move(request), std::move(file_tag)).Finish<typename Request::Reply>();
}

// A query that the engine has started, and whose batches are next.
std::unique_ptr<EngineCall> StartQuery(protocol::QueryRequest request);

// Asks the engine to delete files, and waits briefly. For the end of a transaction, where nothing may fail:
// what is not deleted stays as an orphan. See protocol::DiscardRequest.
void DiscardFiles(std::vector<std::string> paths, std::vector<std::string> committed_versions = {}) noexcept;

}  // namespace firn
