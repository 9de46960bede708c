#include "engine/write/table_writer.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "common/error.h"
#include "engine/parallel.h"
#include "iceberg/values/table_design.h"

namespace firn::engine {
namespace {

using protocol::Batch;

constexpr size_t kMaxBufferedBytes = 128 << 20;
constexpr size_t kBytesPerOpenFile = 10 << 20;  // One part of an upload.
// A row that is larger than a row group gets past the budget. It is then in our buffer, in the encoder, the statistics
// and a page of the Parquet library, and compressed.
constexpr int kCopiesOfHugeRow = 6;

// Floats count by their bits, as in Iceberg's Java library: -0 and 0 are two partitions.
void AppendToKey(std::string& key, const iceberg::Literal& value) {
  key += static_cast<char>(value.index());
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_same_v<T, std::string>) {
          key.append(LittleEndian(held.size())).append(held);
        } else if constexpr (!std::is_empty_v<T>) {
          key.append(reinterpret_cast<const char*>(&held), sizeof held);
        }
      },
      value);
}

template <class T>
std::pair<size_t, size_t> RowsOfExtremes(const protocol::Column& column) {
  const auto [least, greatest] = std::ranges::minmax(std::views::iota(size_t{0}, column.size()), {},
                                                     [&](size_t row) { return column.At<T>(row); });
  return {least, greatest};
}

// Whether all rows of `column` fall in one year, month, day or hour partition, as is usual when rows arrive in order of
// time. These transforms preserve order, so it is enough to compare the least and the greatest value.
bool HasOnePeriod(const iceberg::PartitionField& field, const iceberg::Type& type, const protocol::Column& column) {
  if (!field.transform.IsTemporal() || column.nulls.view().find_first_not_of('\0') != std::string_view::npos)
    return false;
  const auto [least, greatest] =
      type.kind == iceberg::Kind::kDate ? RowsOfExtremes<int32_t>(column) : RowsOfExtremes<int64_t>(column);
  const auto first = field.PartitionOf(type, column.LiteralAt(type, least));
  return first && first == field.PartitionOf(type, column.LiteralAt(type, greatest));
}

}  // namespace

TableWriter::TableWriter(Job& job, const iceberg::TableMetadata& table, iceberg::Schema schema, Options options)
    : job_(job),
      namer_(job.Namer(table.folder)),
      schema_(std::move(schema)),
      options_(std::move(options)),
      target_file_bytes_(options_.single_file ? std::numeric_limits<int64_t>::max() : table.TargetFileBytes()),
      settings_(FileSettings::Of(table)),
      spill_(job.spill_quota) {
  if (options_.scratch) settings_.compression = "snappy";
  for (const iceberg::PartitionField& field : options_.spec.fields) {
    const auto source = std::ranges::find(schema_, field.source_id, &iceberg::Field::id);
    if (source == schema_.end()) throw InternalError("the rows to write lack a partition column");
    source_columns_.push_back(source - schema_.begin());
  }
  values_.resize(source_columns_.size());
  ++job_.engine.active_writers;
}

TableWriter::~TableWriter() { --job_.engine.active_writers; }

size_t TableWriter::RowGroupBytes() const {
  const size_t affordable = std::max<size_t>(job_.engine.WriterBudget() / 4, 1 << 20);
  return std::min({kMaxRowGroupBytes, affordable, static_cast<size_t>(target_file_bytes_)});
}

TableWriter::Partition& TableWriter::PartitionOf(const Batch& batch, size_t row) {
  key_.clear();
  for (size_t i = 0; i < values_.size(); ++i) {
    const iceberg::Type& type = schema_[source_columns_[i]].type;
    auto value = options_.spec.fields[i].PartitionOf(type, batch.columns[source_columns_[i]].LiteralAt(type, row));
    if (!value) {
      key_.clear();  // The empty key is that of the rows with no partition.
      break;
    }
    values_[i] = *std::move(value);
    AppendToKey(key_, values_[i]);
  }
  Partition*& partition = by_key_[key_];
  if (partition == nullptr) {
    auto values = key_.empty() ? std::vector<iceberg::Literal>() : values_;
    partitions_.push_back(std::make_unique<Partition>(std::move(values), partitions_.size()));
    partition = partitions_.back().get();
    partition->buffered = batch.EmptyCopy();
  }
  return *partition;
}

void TableWriter::Add(const Batch& batch) {
  job_.CheckCancelled();
  if (batch.rows == 0) return;
  CheckMayAllocate(batch.ByteSize() / batch.rows, kCopiesOfHugeRow);
  Partition* run = &PartitionOf(batch, 0);
  size_t run_start = 0;
  const bool is_mixed = !std::ranges::all_of(std::views::iota(size_t{0}, values_.size()), [&](size_t i) {
    return HasOnePeriod(options_.spec.fields[i], schema_[source_columns_[i]].type, batch.columns[source_columns_[i]]);
  });
  for (size_t row = 1; is_mixed && row < batch.rows; ++row) {
    Partition* partition = &PartitionOf(batch, row);
    if (partition == run) continue;
    Append(*run, batch, run_start, row - run_start);
    run = partition;
    run_start = row;
  }
  Append(*run, batch, run_start, batch.rows - run_start);
  if (buffered_bytes_ > std::min<size_t>(kMaxBufferedBytes, job_.engine.WriterBudget() / 2)) SpillAll();
}

void TableWriter::Append(Partition& partition, const Batch& batch, size_t first, size_t count) {
  if (options_.order != nullptr) options_.order->Add(partition.number, count);
  const size_t before = partition.buffered.ByteSize();
  partition.buffered.AppendRows(batch, first, count);
  const size_t added = partition.buffered.ByteSize() - before;
  buffered_bytes_ += added;
  partition.waiting_bytes += added;
  partition.waiting_rows += count;
  if (partition.waiting_rows < kRowGroupRows && partition.waiting_bytes < RowGroupBytes()) return;
  const size_t max_open_files = job_.engine.WriterBudget() / 2 / kBytesPerOpenFile + 1;
  if (partition.file || open_files_ < max_open_files) Drain(partition, /*completely=*/false);
}

void TableWriter::SpillAll() {
  for (const auto& partition : partitions_) {
    if (partition->buffered.rows == 0) continue;
    partition->spilled.push_back(spill_->Put(partition->buffered));
    partition->buffered = partition->buffered.EmptyCopy();
  }
  buffered_bytes_ = 0;
}

void TableWriter::Drain(Partition& partition, bool completely) {
  buffered_bytes_ -= partition.buffered.ByteSize();
  Batch rows = std::move(partition.buffered);
  if (!partition.spilled.empty()) {
    const Batch newest = std::move(rows);
    rows = newest.EmptyCopy();
    const std::vector<SpillFile::Extent> extents = std::exchange(partition.spilled, {});
    for (const SpillFile::Extent extent : extents) {
      const Batch parked = spill_->Read(extent);
      spill_->Free(extent);
      rows.AppendRows(parked, 0, parked.rows);
      rows = WriteRowGroups(partition, std::move(rows), /*completely=*/false);
    }
    rows.AppendRows(newest, 0, newest.rows);
  }
  partition.buffered = WriteRowGroups(partition, std::move(rows), completely);
  partition.waiting_rows = partition.buffered.rows;
  partition.waiting_bytes = partition.buffered.ByteSize();
  buffered_bytes_ += partition.waiting_bytes;
}

Batch TableWriter::WriteRowGroups(Partition& partition, Batch rows, bool completely) {
  if (rows.rows == 0) return rows;
  const size_t group_rows = std::clamp<size_t>(RowGroupBytes() * rows.rows / rows.ByteSize(), 1, kRowGroupRows);
  size_t done = 0;
  while (rows.rows - done >= (completely ? 1 : group_rows)) {
    job_.CheckCancelled();
    if (!partition.file) {
      partition.path = namer_.DataPath(".parquet");
      job_.RecordNewFile(partition.path);
      partition.file =
          std::make_unique<ParquetWriter>(job_.engine.data_files.Create(partition.path), schema_, settings_);
      ++open_files_;
    }
    const size_t count = std::min<size_t>(group_rows, rows.rows - done);
    filter_bytes_ -= partition.file->filter_bytes();
    partition.file->WriteRows(rows, done, count);
    filter_bytes_ += partition.file->filter_bytes();
    done += count;
    const bool lacks_memory = !options_.single_file && filter_bytes_ >= job_.engine.FilterBudget();
    if (partition.file->bytes_written() >= target_file_bytes_ || lacks_memory) CloseFile(partition);
  }
  return done == 0 ? std::move(rows) : rows.Slice(done, rows.rows - done);
}

void TableWriter::CloseFile(Partition& partition) {
  const std::unique_ptr<ParquetWriter> writer = std::move(partition.file);
  filter_bytes_ -= writer->filter_bytes();
  iceberg::DataFile& file = partition.closed.emplace_back(writer->Finish());
  file.path = partition.path;
  file.spec_id = partition.values.size() == options_.spec.fields.size() ? options_.spec.id : iceberg::kNoSpecYet;
  file.partition = partition.values;
  --open_files_;
}

void TableWriter::StartOver() {
  for (const auto& partition : partitions_) {
    if (std::exchange(partition->file, nullptr)) job_.DiscardNewFile(partition->path);
    for (const iceberg::DataFile& file : partition->closed) job_.DiscardNewFile(file.path);
  }
  partitions_.clear();
  by_key_.clear();
  buffered_bytes_ = 0;
  filter_bytes_ = 0;
  open_files_ = 0;
  spill_.emplace(job_.spill_quota);
}

std::vector<iceberg::DataFile> TableWriter::Finish() {
  size_t most_waiting = 0;
  for (const auto& partition : partitions_) most_waiting = std::max(most_waiting, partition->waiting_bytes);
  const size_t bytes_each = 2 * std::min(most_waiting, RowGroupBytes()) + std::min(most_waiting, kBytesPerOpenFile) + 1;
  const size_t threads = std::clamp<size_t>(job_.engine.WriterBudget() / 2 / bytes_each, 1, kIoThreads);
  ParallelFor(partitions_.size(), threads, [&](size_t i) {
    Drain(*partitions_[i], /*completely=*/true);
    if (partitions_[i]->file) CloseFile(*partitions_[i]);
  });
  std::vector<iceberg::DataFile> files;
  for (const auto& partition : partitions_) std::ranges::move(partition->closed, std::back_inserter(files));
  return files;
}

}  // namespace firn::engine
