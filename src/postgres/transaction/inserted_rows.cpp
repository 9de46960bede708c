#include "postgres/transaction/inserted_rows.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

using Purpose = protocol::WriteRequest::Purpose;

// Every query of this transaction turns each unwritten batch into a Parquet file in memory, so they must stay few.
constexpr size_t kMaxUnwrittenBatches = 16;

uint64_t rows_inserted = 0;
std::vector<InsertedRows*> streaming_tables;  // Those whose InsertStream is open.

}  // namespace

// A failed stream loses its rows. The error may be caught by a later savepoint, whose rollback does not cover those
// rows, so the loss is remembered until their own subtransaction is rolled back.
void InsertedRows::UseStream(const auto& work) {
  try {
    work();
  } catch (...) {
    CloseStream();
    lost_in_ = author_.subtransaction;
    throw;
  }
}

void InsertedRows::CheckComplete() const {
  if (!lost_in_) return;
  throw Error(sqlstate::kSystemError,
              "rows inserted into Iceberg table " + TableName(layout_->relid) + " were not written",
              "An earlier error in this transaction interrupted the write.", "Roll back and retry the transaction.");
}

uint64_t InsertedRows::Append(const SharedLayout& layout, TupleTableSlot* slot, std::optional<int64_t> lineage,
                              Author author, bool number_is_kept) {
  CheckComplete();
  if (author != author_) {
    FinishStream();
    author_ = author;
    author_first_row_ = next_row_;
    first_unwritten_at_ = rows_inserted;
  }
  last_row_at_ = rows_inserted++;
  if (next_row_ == protocol::kRowNumberLimit) {
    throw Error(sqlstate::kProgramLimitExceeded, "too many rows inserted in one transaction");
  }
  if (stream_) {
    stream_->Append([&](protocol::Batch& batch) { AppendRow(*layout_, slot, lineage, batch); });
    ++next_row_;
    UseStream([&] { stream_->SendIfFull(); });
    return next_row_ - 1;
  }

  size_t rows = 0;
  size_t bytes = 0;
  for (const Unwritten& unwritten : unwritten_) {
    rows += unwritten.held->rows();
    bytes += unwritten.held->bytes();
  }
  if (rows >= WriteStream::kBatchRows || bytes >= WriteStream::kBatchBytes ||
      unwritten_.size() > kMaxUnwrittenBatches) {
    SendUnwrittenRows(number_is_kept);
    return Append(layout, slot, lineage, author, number_is_kept);
  }
  UnwrittenBatch(layout).Append([&](protocol::Batch& batch) { AppendRow(*layout, slot, lineage, batch); });
  return next_row_++;
}

void InsertedRows::AppendFiles(std::vector<iceberg::DataFile> files, bool staged) {
  FinishStream();
  const uint64_t first_row = next_row_;
  for (const iceberg::DataFile& file : files) next_row_ += file.record_count;
  author_first_row_ = next_row_;
  AddFiles(std::move(files), first_row, staged);
}

void InsertedRows::AppendAdoptedFiles(std::vector<iceberg::DataFile> files) {
  const size_t count = files.size();
  AppendFiles(std::move(files), /*staged=*/false);
  for (protocol::PendingFile& file : std::span(files_).last(count)) file.adopted = true;
}

HeldRows& InsertedRows::UnwrittenBatch(const SharedLayout& layout) {
  if (!unwritten_.empty() && unwritten_.back().held->rows() == 0) unwritten_.pop_back();
  const bool follows = !unwritten_.empty() && unwritten_.back().first_row + unwritten_.back().held->rows() == next_row_;
  if (!follows || (layout != layout_ && WrittenSchema(*layout) != unwritten_.back().schema)) {
    const iceberg::Schema schema = WrittenSchema(*layout);
    unwritten_.push_back({schema, next_row_, std::make_unique<HeldRows>(protocol::Batch::For(schema))});
  }
  layout_ = layout;
  return *unwritten_.back().held;
}

void InsertedRows::SendUnwrittenRows(bool number_is_kept) {
  Unwritten& last = unwritten_.back();
  const protocol::Batch rows = last.held->Whole();
  const uint64_t first_row = std::max(author_first_row_, last.first_row);
  const size_t kept = first_row - last.first_row;
  protocol::Batch authored;
  if (kept < rows.rows) authored = rows.Slice(kept, rows.rows - kept);
  // A stream has one Author. If most of the rows are from earlier commands, this is a run of small inserts.
  if (authored.rows < WriteStream::kBatchRows / 2 && authored.ByteSize() < WriteStream::kBatchBytes / 2) {
    StageUnwrittenRows();
    return;
  }

  if (!InsertStream::HasRoom()) FinishIdleStreams();
  const iceberg::TableDesign& design = layout_->options.design;
  stream_is_staged_ = !design.sort_by.empty() || (number_is_kept && !design.partition_by.empty());
  auto earlier = std::make_unique<HeldRows>(rows.Slice(0, kept));
  stream_ = std::make_unique<InsertStream>(
      protocol::WriteRequest{NewestPointer(layout_->relid).metadata_location, last.schema,
                             stream_is_staged_ ? Purpose::kStaging : Purpose::kData},
      std::move(authored));
  stream_first_row_ = first_row;
  last.held = std::move(earlier);
  if (kept == 0) unwritten_.pop_back();
  if (stream_->is_open()) streaming_tables.push_back(this);
}

// Rows often arrive in the order of their partitions. A table that got none while this one got thousands is probably
// done, and can give up its place, so that the rest need not go through a temporary file.
void InsertedRows::FinishIdleStreams() const {
  for (InsertedRows* other : std::vector(streaming_tables)) {
    if (other->last_row_at_ < first_unwritten_at_) other->FinishStream();
  }
}

void InsertedRows::CloseStream() {
  std::erase(streaming_tables, this);
  stream_ = nullptr;
}

void InsertedRows::StageUnwrittenRows() {
  const std::string location = NewestPointer(layout_->relid).metadata_location;
  // Each batch is given up only once it is in a file.
  while (!unwritten_.empty()) {
    const Unwritten& rows = unwritten_.back();
    WriteStream stream({location, rows.schema, Purpose::kStaging});
    stream.batch() = rows.held->Whole();
    AddFiles(stream.Finish(), rows.first_row, /*staged=*/true);
    unwritten_.pop_back();
  }
}

void InsertedRows::AddFiles(std::vector<iceberg::DataFile> files, uint64_t first_row, bool staged) {
  for (iceberg::DataFile& file : files) {
    const int64_t rows = file.record_count;
    files_.push_back({std::move(file), first_row, staged});
    first_row += rows;
  }
}

std::optional<CommandId> InsertedRows::streaming_command() const {
  return stream_ ? std::optional(author_.command) : std::nullopt;
}

void InsertedRows::FinishStream() {
  if (!stream_) return;
  UseStream([&] { AddFiles(stream_->Finish(), stream_first_row_, stream_is_staged_); });
  CloseStream();
  first_unwritten_at_ = rows_inserted;
}

void InsertedRows::RollBackTo(SubTransactionId subtransaction) {
  if (author_.subtransaction >= subtransaction) CloseStream();
  if (lost_in_ >= subtransaction) lost_in_.reset();
}

void InsertedRows::AddTo(protocol::TableView& view) const {
  CheckComplete();
  view.files = files_;
  for (const Unwritten& rows : unwritten_) {
    const RowRange numbers{rows.first_row, rows.first_row + rows.held->rows()};
    if (numbers.size() > 0 && !view.hidden.CoversByRanges(numbers))
      view.rows.push_back({rows.schema, rows.first_row, rows.held->Whole()});
  }
}

}  // namespace firn
