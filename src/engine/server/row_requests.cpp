#include "engine/server/row_requests.h"

#include "engine/duck/query.h"
#include "engine/lookup/lookup.h"
#include "engine/scan/file_selection.h"
#include "engine/server/input_receiver.h"
#include "engine/write/stream_writer.h"

namespace firn::engine {
namespace {

using protocol::FrameKind;

// Keeps a backend's memory small when rows are wide.
constexpr size_t kMaxBatchBytes = 4 << 20;
// The memory limit, divided by this, is what one query keeps of its backend's results.
constexpr int64_t kLimitPerCallByte = 32;

void ReceiveBatches(Channel& channel, const auto& take) {
  for (protocol::Frame frame = channel.Receive(); frame.kind == FrameKind::kBatch; frame = channel.Receive())
    take(std::move(frame));
}

void SendRows(Channel& channel, const protocol::Batch& batch) {
  const size_t parts = batch.ByteSize() / kMaxBatchBytes + 1;
  if (parts == 1) {
    channel.Send(FrameKind::kBatch, batch);
    return;
  }
  const size_t step = std::max<size_t>(batch.rows / parts, 1);
  for (size_t first = 0; first < batch.rows; first += step) {
    channel.Send(FrameKind::kBatch, batch.Slice(first, std::min<size_t>(step, batch.rows - first)));
  }
}

}  // namespace

void AnswerQuery(Job& job, Channel& channel, protocol::QueryRequest& request) {
  const InputReceiver receiver(job, channel, request);
  BackendCalls calls(request.calls, job.engine.memory_limit() / kLimitPerCallByte, [&](const protocol::Call& call) {
    receiver.Finish();
    channel.Send(FrameKind::kCall, call);
    return channel.Receive().As<protocol::Batch>();
  });
  protocol::QueryRequest::Reply reply;
  Query query{std::move(request.sql), PrepareScans(job, request.scans, /*plan_only=*/request.explain, reply.scans),
              std::move(request.parameters), receiver.inputs(), request.calls.empty() ? nullptr : &calls};
  if (request.explain) {
    reply.plan = ExplainQuery(job, std::move(query));
    channel.Send(FrameKind::kReply, reply);
    return;
  }
  try {
    if (request.write) {
      reply.written = WriteResult(job, *request.write, std::move(query));
    } else {
      channel.Send(FrameKind::kReply, reply);
      const bool has_no_rows = request.only_scans && query.sources.at(0).files.empty();
      if (!has_no_rows)
        RunQuery(job, std::move(query), [&](const protocol::Batch& batch) { SendRows(channel, batch); });
    }
  } catch (const Error& error) {
    if (error.code == sqlstate::kQueryCanceled) receiver.Finish();  // A failure to receive looks like a hang-up.
    throw;
  }
  receiver.Finish();
  calls.Finish();
  if (!request.write) return channel.Send(FrameKind::kEnd, std::monostate{});
  channel.Send(FrameKind::kReply, reply);
  job.KeepNewFiles();
}

void AnswerLookup(Job& job, Channel& channel, protocol::LookupRequest request) {
  bool has_replied = false;
  LookUp(job, std::move(request), [&](const protocol::LookupRequest::Reply& part) {
    if (!std::exchange(has_replied, true)) return channel.Send(FrameKind::kReply, part);
    if (part.rows.rows > 0) channel.Send(FrameKind::kBatch, part.rows);
    if (!part.has_more) channel.Send(FrameKind::kEnd, std::monostate{});
  });
}

protocol::WriteRequest::Reply WriteStreamedRows(Job& job, Channel& channel, const protocol::WriteRequest& request) {
  StreamWriter writer(job, request);
  ReceiveBatches(channel, [&](protocol::Frame frame) { writer.Add(std::move(frame)); });
  return writer.Finish();
}

}  // namespace firn::engine
