#include "engine/write/stream_writer.h"

#include "storage/current_keyring.h"

namespace firn::engine {
namespace {

using Purpose = protocol::WriteRequest::Purpose;

constexpr size_t kMaxQueuedBytes = 16 << 20;

TableWriter::Options WriterOptionsFor(const iceberg::TableMetadata& table, Purpose purpose,
                                      protocol::RowOrder* order = nullptr) {
  if (purpose == Purpose::kData) return {.spec = table.DefaultSpec(), .order = order};
  return {.scratch = purpose == Purpose::kStaging};
}

}  // namespace

StreamWriter::StreamWriter(Job& job, const protocol::WriteRequest& request)
    : job_(job),
      request_(request),
      table_(job.engine.metadata.Table(request.metadata_location)),
      writer_(job, *table_, request.schema,
              WriterOptionsFor(*table_, request.purpose, request.reports_order ? &order_ : nullptr)),
      encoder_(std::async(std::launch::async, storage::WithCurrentKeyring([this] { Encode(); }))) {}

StreamWriter::~StreamWriter() { Close(); }

void StreamWriter::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void StreamWriter::Encode() {
  try {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return closed_ || !queue_.empty(); });
      if (queue_.empty()) return;
      const protocol::Frame frame = std::move(queue_.front());
      queue_.pop_front();
      queued_bytes_ -= frame.payload.size();
      changed_.notify_all();
      lock.unlock();
      writer_.Add(frame.As<protocol::Batch>());
    }
  } catch (...) {
    Close();
    throw;
  }
}

void StreamWriter::Add(protocol::Frame batch) {
  const size_t limit = std::min<size_t>(kMaxQueuedBytes, job_.engine.WriterBudget() / 4);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return closed_ || queued_bytes_ <= limit; });
  if (closed_) {
    lock.unlock();
    encoder_.get();  // Before Finish, only a failure of the encoding thread closes the queue, so this throws.
  }
  queued_bytes_ += batch.payload.size();
  queue_.push_back(std::move(batch));
  changed_.notify_all();
}

protocol::WriteRequest::Reply StreamWriter::Finish() {
  Close();
  encoder_.get();
  std::vector<iceberg::DataFile> files = writer_.Finish();
  if (request_.purpose != Purpose::kEqualityDeletes) return {std::move(files), std::move(order_)};

  // An equality delete applies to data files with a lower sequence number. It gets the number just after the version
  // that its statement saw, so that rows which other transactions commit in the meantime are not deleted.
  const int64_t seen =
      request_.deletes_from.empty() ? 0 : job_.engine.metadata.Table(request_.deletes_from)->last_sequence;
  for (iceberg::DataFile& file : files) {
    file.content = iceberg::Content::kEqualityDeletes;
    file.sequence = seen + 1;
    for (const iceberg::Field& key : request_.schema) file.equality_ids.push_back(key.id);
  }
  return {std::move(files)};
}

std::vector<iceberg::DataFile> WriteResult(Job& job, const protocol::WriteRequest& request, Query query) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  TableWriter writer(job, *table, request.schema, WriterOptionsFor(*table, request.purpose));
  RunQuery(
      job, std::move(query), [&](const protocol::Batch& batch) { writer.Add(batch); }, [&] { writer.StartOver(); });
  return writer.Finish();
}

}  // namespace firn::engine
