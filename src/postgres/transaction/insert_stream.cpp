#include "postgres/transaction/insert_stream.h"

namespace firn {
namespace {

constexpr int kMostOpenInserts = 16;

int open_inserts = 0;

}  // namespace

bool InsertStream::HasRoom() { return open_inserts < std::min(kMostOpenInserts, max_safe_fds / 12); }

InsertStream::InsertStream(protocol::WriteRequest request, protocol::Batch first_rows) : request_(std::move(request)) {
  if (!HasRoom()) {
    held_.emplace(std::move(first_rows));
    return;
  }
  open_.emplace(request_).batch() = std::move(first_rows);
  ++open_inserts;
}

InsertStream::~InsertStream() {
  if (open_) --open_inserts;
}

void InsertStream::SendIfFull() {
  if (open_) open_->SendIfFull();
}

std::vector<iceberg::DataFile> InsertStream::Finish() {
  if (open_) return open_->Finish();
  WriteStream stream(request_);
  held_->ForEachPart([&](const protocol::Batch& part) {
    for (size_t first = 0; first < part.rows;) {
      // A part may be far larger than a batch should be.
      const size_t fitting = std::max<size_t>(part.rows * WriteStream::kBatchBytes / part.ByteSize(), 1);
      const size_t count = std::min({part.rows - first, fitting, WriteStream::kBatchRows});
      stream.batch().AppendRows(part, first, count);
      stream.SendIfFull();
      first += count;
    }
  });
  return stream.Finish();
}

}  // namespace firn
