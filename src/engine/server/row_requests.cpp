#include "engine/server/row_requests.h"

#include "engine/duck/query.h"
#include "engine/lookup/lookup.h"
#include "engine/scan/file_selection.h"
#include "engine/write/stream_writer.h"

namespace firn::engine {
namespace {

using protocol::FrameKind;

// Keeps a backend's memory small when rows are wide.
constexpr size_t kMaxBatchBytes = 4 << 20;
// How much of the rows that a backend sends for one query is kept in memory. The rest spills to disk.
constexpr int64_t kMaxInputBytes = 64 << 20;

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
  protocol::QueryRequest::Reply reply;
  Query query{.sql = std::move(request.sql), .parameters = std::move(request.parameters)};
  for (iceberg::Schema& schema : request.inputs) {
    const size_t budget = std::min(job.engine.WriterBudget() / 4, kMaxInputBytes) / request.inputs.size();
    InputRows& input =
        *query.inputs.emplace_back(std::make_shared<InputRows>(std::move(schema), budget, job.spill_quota));
    if (!request.explain)
      ReceiveBatches(channel, [&](const protocol::Frame& frame) { input.Add(frame.As<protocol::Batch>()); });
  }
  query.sources = PrepareScans(job, request.scans, /*plan_only=*/request.explain, reply.scans);
  if (request.explain) {
    reply.plan = ExplainQuery(job, std::move(query));
    channel.Send(FrameKind::kReply, reply);
    return;
  }
  if (request.write) {
    reply.written = WriteResult(job, *request.write, std::move(query));
    channel.Send(FrameKind::kReply, reply);
    job.KeepNewFiles();
    return;
  }
  channel.Send(FrameKind::kReply, reply);
  const bool has_no_rows = request.only_scans && query.sources.at(0).files.empty();
  if (!has_no_rows) RunQuery(job, std::move(query), [&](const protocol::Batch& batch) { SendRows(channel, batch); });
  channel.Send(FrameKind::kEnd, std::monostate{});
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
