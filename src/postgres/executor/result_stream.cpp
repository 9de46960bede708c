#include "postgres/executor/result_stream.h"
#include <algorithm>

namespace firn {
namespace {

constexpr int kMostOpenStreams = 64;

std::list<ResultStream*> open_streams;  // The one that was read longest ago comes first.

}  // namespace

ResultStream::ResultStream(std::unique_ptr<EngineCall> call) {
  // An extension may take a third of the descriptors, and writes need some too.
  const auto is_crowded = [] { return std::ssize(open_streams) >= std::min(kMostOpenStreams, max_safe_fds / 6); };
  // A stream's functions must not run as a part of another statement, with its snapshot and its role.
  const auto may_drain = [](const ResultStream* stream) { return !stream->call_->answers_calls(); };
  while (is_crowded() && std::ranges::any_of(open_streams, may_drain))
    (*std::ranges::find_if(open_streams, may_drain))->Drain();
  const bool must_close = is_crowded();
  place_ = open_streams.insert(open_streams.end(), this);
  call_ = std::move(call);
  if (must_close) Drain();
}

void ResultStream::Close() {
  if (call_) open_streams.erase(place_);
  call_ = nullptr;
}

bool ResultStream::Receive(protocol::Batch& batch) {
  if (call_) {
    open_streams.splice(open_streams.end(), open_streams, place_);
    if (call_->ReceiveBatch(batch)) return true;
    Close();
  }
  if (position_ == drained_.rows()) {
    if (failure_) throw Error(*failure_);
    return false;
  }
  uint64_t first = 0;
  batch = drained_.SliceAt(position_, first);
  position_ += batch.rows;
  return true;
}

// This runs during another statement. An error in our query is not that statement's, so it waits for our reader. A
// cancel is, but it costs us rows, and our cursor may outlive that statement's subtransaction.
void ResultStream::Drain() {
  const AtExit close([&] { Close(); });
  try {
    for (protocol::Batch batch; call_->ReceiveBatch(batch);) drained_.Append(batch);
    drained_.Finish();
  } catch (const Error& error) {
    failure_ = error;
  } catch (...) {
    failure_ = {sqlstate::kNotInPrerequisiteState, "the rest of an Iceberg scan was lost",
                "Another statement failed while it was setting those rows aside.", "Open the cursor again."};
    throw;
  }
}

}  // namespace firn
