#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/row_set.h"
#include "iceberg/scan_planning.h"
#include "protocol/messages.h"

namespace firn::engine {

// One Parquet file of a scan.
struct ScanFile {
  struct Deletes {
    iceberg::SharedFile file;
    uint64_t positions_end = UINT64_MAX;  // Rows from this position on were inserted after the delete, and are kept.
  };

  iceberg::SharedFile file;
  std::shared_ptr<const std::string> content;  // Set when the file exists only in memory.
  std::optional<uint64_t> first_row;           // Its first row's number, if rows are numbered.
  std::vector<Deletes> deletes;
  std::shared_ptr<const PositionSet> deleted;  // What a scan leaves out; null for nothing.
  bool all_rows_match = false;  // Partition values and bounds prove that every row passes the scan's predicate.
  bool staged = false;          // Not a final data file: its rows are rewritten at commit. See protocol::PendingFile.
  iceberg::SharedState table;   // Of a committed or adopted file, which may need its name mapping and partition spec.

  std::vector<iceberg::MappedField> column_ids;  // Of a plain file, in the order of its columns.

  RowRange Rows() const { return {first_row.value_or(0), first_row.value_or(0) + file->record_count}; }
  int64_t LiveRows() const { return file->record_count - (deleted ? static_cast<int64_t>(deleted->Count()) : 0); }

  void AddDeleted(PositionSet positions) {
    if (deleted) positions.Add(*deleted);
    deleted = std::make_shared<const PositionSet>(std::move(positions));
  }

  // The keys of the file's committed delete files, for iceberg::FileChanges::expected.
  std::vector<std::string> CommittedDeleteKeys() const {
    iceberg::FileTask task;
    for (const Deletes& applied : deletes) {
      if (applied.file->snapshot_id) task.deletes.push_back(applied.file);
    }
    return iceberg::DeleteKeys(task);
  }
};

// What one `iceberg_scan` of a query reads.
struct ScanSource {
  iceberg::Schema columns;
  std::vector<ScanFile> files;
  std::optional<RowRange> window;              // If set, only the rows with these numbers are read.
  std::vector<protocol::Parameter> summaries;  // Of the files that TableScan::take_whole_files left out of `files`.
};

// A column of `iceberg_scan` that only the engine's own SQL uses.
inline constexpr char kLastUpdatedSequenceSql[] = "coalesce(firn_updated, firn_sequence)";

// `schema` with its columns named c0, c1, ..., so that SQL about it holds no text of a user's.
inline iceberg::Schema WithNumberedNames(iceberg::Schema schema) {
  for (size_t i = 0; i < schema.size(); ++i) schema[i].name = "c" + std::to_string(i);
  return schema;
}

}  // namespace firn::engine
