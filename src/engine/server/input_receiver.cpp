#include "engine/server/input_receiver.h"

#include <sys/socket.h>

#include <ranges>

namespace firn::engine {
namespace {

// How much of the rows that a backend sends for one query is kept in memory. The rest spills to disk.
constexpr int64_t kMaxInputBytes = 64 << 20;
constexpr uint64_t kRowsOfSmallInputs = 20'000;

}  // namespace

InputReceiver::InputReceiver(Job& job, Channel& channel, protocol::QueryRequest& request) : channel_(channel) {
  for (protocol::QueryRequest::Input& input : request.inputs) {
    const size_t budget = std::min(job.engine.WriterBudget() / 4, kMaxInputBytes) / request.inputs.size();
    inputs_.push_back(std::make_shared<InputRows>(std::move(input), budget, job.spill_quota));
  }
  if (request.explain) return;
  ReceiveUpTo(kRowsOfSmallInputs);
  if (current_ == inputs_.size()) return;
  rest_ = std::async(std::launch::async, [this] {
    try {
      ReceiveUpTo(UINT64_MAX);
    } catch (...) {
      for (const auto& input : inputs_ | std::views::drop(current_)) input->End(CurrentError());
      shutdown(channel_.socket(), SHUT_RD);  // Or the backend would wait to send the rest, and never read the error.
      throw;
    }
  });
}

InputReceiver::~InputReceiver() {
  if (!rest_.valid() || rest_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) return;
  shutdown(channel_.socket(), SHUT_RD);
  rest_.wait();
}

void InputReceiver::ReceiveUpTo(uint64_t rows) {
  for (uint64_t received = 0; current_ < inputs_.size() && received < rows;) {
    const protocol::Frame frame = channel_.Receive();
    if (frame.kind != protocol::FrameKind::kBatch) {
      inputs_[current_++]->End();
      continue;
    }
    auto batch = frame.As<protocol::Batch>();
    received += batch.rows;
    inputs_[current_]->Add(std::move(batch));
  }
}

void InputReceiver::Finish() const {
  if (rest_.valid()) rest_.get();
}

}  // namespace firn::engine
