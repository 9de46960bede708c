#include "engine/write/parquet_writer.h"

#include <parquet/metadata.h>
#include <parquet/properties.h>

#include <map>
#include <unordered_set>

#include "common/error.h"
#include "common/text.h"
#include "engine/write/output_sink.h"
#include "engine/write/parquet_columns.h"

namespace firn::engine {
namespace {

constexpr size_t kSampleRows = 2048;
// If a key's values are in no order, a lookup searches all of them in the row group that its bloom filter leads to.
constexpr size_t kSearchedRowGroupRows = kRowGroupRows / 4;
constexpr size_t kMaxValueBytes = 256 << 20;

parquet::Compression::type CodecNamed(const std::string& name) {
  using enum parquet::Compression::type;
  static const std::map<std::string, parquet::Compression::type> codecs = {{"zstd", ZSTD},
                                                                           {"snappy", SNAPPY},
                                                                           {"gzip", GZIP},
                                                                           {"lz4", LZ4},
                                                                           {"lz4_raw", LZ4},
                                                                           {"brotli", BROTLI},
                                                                           {"uncompressed", UNCOMPRESSED}};
  const auto found = codecs.find(AsciiLower(name));
  return found == codecs.end() ? ZSTD : found->second;
}

// A dictionary of values that hardly repeat costs time and space.
bool IsMostlyDistinct(const protocol::Column& column) {
  std::unordered_set<std::string_view> distinct;
  size_t sampled = 0;
  for (size_t row = 0; row < column.size(); row += column.size() / kSampleRows + 1) {
    if (column.IsNull(row)) continue;
    distinct.insert(column.BytesAt(row));
    ++sampled;
  }
  return distinct.size() * 10 >= sampled * 9;
}

// Roughly, so that the bounds of its pages tell them apart.
bool IsInOrder(const iceberg::Type& type, const protocol::Column& column) {
  std::vector<iceberg::Literal> sample;
  for (size_t row = 0; row < column.size(); row += kSampleRows) {
    if (!column.IsNull(row)) sample.push_back(column.LiteralAt(type, row));
  }
  return std::ranges::is_sorted(sample) || std::ranges::is_sorted(sample, std::greater());
}

// Reading a value back takes several times its size in memory, so a huge one is refused when it is written.
void CheckValueSizes(const std::string& name, const protocol::Column& column) {
  for (const protocol::Column& child : column.children) CheckValueSizes(name, child);
  if (column.data.size() <= kMaxValueBytes) return;
  for (size_t row = 0; row < column.size(); ++row) {
    if (column.BytesAt(row).size() <= kMaxValueBytes) continue;
    throw Error(sqlstate::kProgramLimitExceeded, "a value of column " + Quoted(name) + " is larger than 256 MB", {},
                "Split it over several rows, or keep it in a heap table.");
  }
}

class StringOutput : public storage::OutputFile {
 public:
  explicit StringOutput(std::string& out) : out_(out) {}
  void Write(std::string_view bytes) override { out_ += bytes; }
  void Commit() override {}

 private:
  std::string& out_;
};

}  // namespace

ParquetWriter::ParquetWriter(std::unique_ptr<storage::OutputFile> output, const iceberg::Schema& schema,
                             FileSettings settings)
    : schema_(schema), settings_(std::move(settings)), sink_(std::make_shared<OutputSink>(std::move(output))) {
  for (const iceberg::Field& field : schema) metrics_.emplace_back(field);
}

ParquetWriter::~ParquetWriter() { sink_->Abandon(); }

void ParquetWriter::Open(const protocol::Batch& sample) {
  parquet::WriterProperties::Builder properties;
  properties.compression(CodecNamed(settings_.compression));
  if (settings_.page_rows > 0) properties.max_rows_per_page(settings_.page_rows);
  if (settings_.page_bytes > 0) properties.data_pagesize(settings_.page_bytes);
  for (size_t i = 0; i < schema_.size(); ++i) {
    if (settings_.bloom_filters.contains(schema_[i].id) && !IsInOrder(schema_[i].type, sample.columns[i]))
      row_group_rows_ = kSearchedRowGroupRows;
  }
  for (size_t i = 0; i < schema_.size(); ++i) {
    const iceberg::Type& type = schema_[i].type;
    if (!type.IsNested() && IsMostlyDistinct(sample.columns[i])) properties.disable_dictionary(schema_[i].name);
    if (const auto filter = settings_.bloom_filters.find(schema_[i].id); filter != settings_.bloom_filters.end())
      properties.enable_bloom_filter(schema_[i].name, {.ndv = row_group_rows_, .fpp = filter->second});
  }
  properties_ = properties.build();
  writer_ = parquet::ParquetFileWriter::Open(sink_, ToParquetSchema(schema_), properties_);
}

// Iceberg's Java library compares a row group's statistics in its own order of UUIDs (iceberg/uuid_order.h), so they
// are written only if they hold in both orders. Arrow has no setting for a single row group, but reads the shared
// WriterProperties as it starts each, so those are changed in place.
void ParquetWriter::ChooseUuidStatistics(const protocol::Batch& batch, size_t first, size_t count) {
  for (size_t i = 0; i < schema_.size(); ++i) {
    if (schema_[i].type.kind != iceberg::Kind::kUuid) continue;
    iceberg::UuidExtremes extremes;
    AddUuids(batch.columns[i], first, count, extremes);
    parquet::WriterProperties::Builder next(*properties_);
    const auto path = std::make_shared<parquet::schema::ColumnPath>(std::vector{schema_[i].name});
    if (extremes.AreSameInBothOrders()) {
      next.enable_statistics(path);
    } else {
      next.disable_statistics(path);
    }
    *properties_ = *next.build();
  }
}

void ParquetWriter::WriteRows(const protocol::Batch& batch, size_t first, size_t count) {
  if (!writer_) Open(batch);
  const size_t most = settings_.bloom_filters.empty() ? count : row_group_rows_;
  for (size_t done = 0; done < count; done += most) WriteRowGroup(batch, first + done, std::min(most, count - done));
}

void ParquetWriter::WriteRowGroup(const protocol::Batch& batch, size_t first, size_t count) {
  ChooseUuidStatistics(batch, first, count);
  file_.split_offsets.push_back(sink_->position());
  file_.record_count += static_cast<int64_t>(count);
  parquet::RowGroupWriter& row_group = *writer_->AppendRowGroup();
  for (size_t i = 0; i < schema_.size(); ++i) {
    CheckValueSizes(schema_[i].name, batch.columns[i]);
    WriteParquetColumn(row_group, schema_[i], batch.columns[i], first, count);
    if (!schema_[i].type.IsNested()) metrics_[i].Add(batch.columns[i], first, count);
  }
  row_group.Close();
  sink_->Check();
}

int64_t ParquetWriter::bytes_written() const { return sink_->position() + filter_bytes(); }

iceberg::DataFile ParquetWriter::Finish() {
  if (!writer_) Open(protocol::Batch::For(schema_));
  sink_->SealFooter([&] { writer_->Close(); });
  sink_->Commit();
  file_.bytes = sink_->position();
  for (size_t i = 0; i < schema_.size(); ++i) {
    // Readers replace a NULL in a row lineage column by an inherited value, so metrics of the stored values would
    // mislead.
    const iceberg::FieldId id = schema_[i].id;
    if (schema_[i].type.IsNested() || id == iceberg::kRowLineageId || id == iceberg::kLastUpdatedSequenceId) continue;
    file_.metrics[id] = metrics_[i].Finish();
  }
  const auto footer = writer_->metadata();
  for (int group = 0; group < footer->num_row_groups(); ++group) {
    const auto row_group = footer->RowGroup(group);
    for (int leaf = 0; leaf < footer->num_columns(); ++leaf) {
      const auto metrics = file_.metrics.find(footer->schema()->Column(leaf)->schema_node()->field_id());
      if (metrics == file_.metrics.end()) continue;
      metrics->second.bytes = metrics->second.bytes.value_or(0) + row_group->ColumnChunk(leaf)->total_compressed_size();
    }
  }
  return std::move(file_);
}

iceberg::DataFile WriteParquetToMemory(const iceberg::Schema& schema, const protocol::Batch& batch, std::string& out) {
  ParquetWriter writer(std::make_unique<StringOutput>(out), schema, {"uncompressed"});
  writer.WriteRows(batch, 0, batch.rows);
  return writer.Finish();
}

}  // namespace firn::engine
