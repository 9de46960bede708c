#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/job.h"
#include "engine/write/parquet_writer.h"
#include "engine/write/spill_file.h"
#include "iceberg/table_metadata.h"
#include "protocol/row_order.h"

namespace firn::engine {

// Writes rows as a table's Parquet files. They are split by partition and keep their order within one. A new file is
// started at the table's target file size.
//
// Rows are buffered until their partition has enough for a row group. Over the memory budget, the buffers spill to disk
// instead of being written early, so that rows for any number of partitions, in any order, still give full-sized files.
class TableWriter {
 public:
  struct Options {
    iceberg::PartitionSpec spec;          // With no fields, the files are unpartitioned.
    bool single_file = false;             // Ignores the target file size.
    bool scratch = false;                 // The files are read once and deleted, so they get a fast codec.
    protocol::RowOrder* order = nullptr;  // If set, it records the partition that each row went to.
  };

  TableWriter(Job& job, const iceberg::TableMetadata& table, iceberg::Schema schema, Options options);
  TableWriter(const TableWriter&) = delete;
  TableWriter& operator=(const TableWriter&) = delete;
  ~TableWriter();

  void Add(const protocol::Batch& batch);
  // Forgets all rows so far, and deletes their files. The caller clears Options::order.
  void StartOver();
  // The files are durable, and none is empty.
  std::vector<iceberg::DataFile> Finish();

 private:
  struct Partition {
    std::vector<iceberg::Literal> values;  // Empty if unpartitioned, or if PartitionField::PartitionOf gives none.
    size_t number = 0;
    std::vector<SpillFile::Extent> spilled;  // These rows come before `buffered`.
    protocol::Batch buffered;
    size_t waiting_rows = 0;
    size_t waiting_bytes = 0;
    std::unique_ptr<ParquetWriter> file;
    std::string path;
    std::vector<iceberg::DataFile> closed;
  };

  Partition& PartitionOf(const protocol::Batch& batch, size_t row);
  void Append(Partition& partition, const protocol::Batch& batch, size_t first, size_t count);
  void Drain(Partition& partition, bool completely);
  // Writes full row groups, or with `completely` all rows, and returns the rest.
  protocol::Batch WriteRowGroups(Partition& partition, protocol::Batch rows, bool completely);
  void CloseFile(Partition& partition);
  void SpillAll();
  size_t RowGroupBytes() const;

  Job& job_;
  const iceberg::FileNamer namer_;
  const iceberg::Schema schema_;
  const Options options_;
  const int64_t target_file_bytes_;
  FileSettings settings_;
  std::vector<size_t> source_columns_;  // Of the partition fields.

  std::vector<std::unique_ptr<Partition>> partitions_;
  std::unordered_map<std::string, Partition*> by_key_;
  std::string key_;
  std::vector<iceberg::Literal> values_;
  std::atomic<size_t> buffered_bytes_ = 0;  // Atomic, since Finish writes partitions on several threads.
  std::atomic<size_t> open_files_ = 0;
  std::atomic<int64_t> filter_bytes_ = 0;  // Of the open files.
  std::optional<SpillFile> spill_;
};

}  // namespace firn::engine
