#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/write/column_metrics.h"
#include "engine/write/file_settings.h"
#include "iceberg/values/data_file.h"
#include "protocol/batch.h"
#include "storage/object_store.h"

namespace parquet {
class ParquetFileWriter;
class WriterProperties;
}  // namespace parquet

namespace firn::engine {

class OutputSink;

inline constexpr size_t kRowGroupRows = 122'880;  // DuckDB's own, and the unit of its parallelism.
inline constexpr size_t kMaxRowGroupBytes = 32 << 20;

// Writes one Parquet file with field ids. Destroyed before Finish, it leaves no file. Throws Error.
class ParquetWriter {
 public:
  // `schema` must outlive the writer.
  ParquetWriter(std::unique_ptr<storage::OutputFile> output, const iceberg::Schema& schema, FileSettings settings);
  ~ParquetWriter();

  // `count` is positive. The rows make one row group, or several if a column with a bloom filter is in no order.
  void WriteRows(const protocol::Batch& batch, size_t first, size_t count);
  // Its bloom filters are counted, though they wait in memory.
  int64_t bytes_written() const;
  int64_t filter_bytes() const { return settings_.FilterBytes(file_.record_count); }
  // Makes the file durable, and returns its manifest entry. The caller fills in the path and the partition.
  iceberg::DataFile Finish();

 private:
  void Open(const protocol::Batch& sample);
  void WriteRowGroup(const protocol::Batch& batch, size_t first, size_t count);
  void ChooseUuidStatistics(const protocol::Batch& batch, size_t first, size_t count);

  const iceberg::Schema& schema_;
  const FileSettings settings_;
  size_t row_group_rows_ = kRowGroupRows;
  std::shared_ptr<OutputSink> sink_;
  std::shared_ptr<parquet::WriterProperties> properties_;  // Shared with `writer_`.
  std::unique_ptr<parquet::ParquetFileWriter> writer_;
  std::vector<MetricsCollector> metrics_;
  iceberg::DataFile file_;
};

iceberg::DataFile WriteParquetToMemory(const iceberg::Schema& schema, const protocol::Batch& batch, std::string& out);

}  // namespace firn::engine
