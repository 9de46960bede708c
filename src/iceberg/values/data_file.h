#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "iceberg/values/schema.h"

namespace firn::iceberg {

// What a manifest knows about one column of one file. Bounds are in the single-value binary form.
struct ColumnMetrics {
  std::optional<int64_t> bytes;
  std::optional<int64_t> values;  // NULLs and NaNs included.
  std::optional<int64_t> nulls;
  std::optional<int64_t> nans;
  std::optional<std::string> lower;
  std::optional<std::string> upper;

  FIRN_FIELDS(bytes, values, nulls, nans, lower, upper)
};

// Manifests store these numbers, which the specification fixes.
enum class Content : uint8_t { kData = 0, kPositionDeletes = 1, kEqualityDeletes = 2 };

inline constexpr char kParquetFormat[] = "PARQUET";
inline constexpr char kPuffinFormat[] = "PUFFIN";

// The `spec_id` of a new file that has no partition although its table is partitioned. The commit gives it the id of a
// spec with no fields, which it may first have to add.
inline constexpr int32_t kNoSpecYet = -1;

// A data or delete file: the specification's `data_file`, and the snapshot id and sequence numbers of its manifest
// entry.
struct DataFile {
  Content content = Content::kData;
  std::string path;
  std::string format = kParquetFormat;
  int32_t spec_id = 0;
  std::vector<Literal> partition;
  int64_t record_count = 0;
  int64_t bytes = 0;
  std::map<FieldId, ColumnMetrics> metrics;
  std::vector<int64_t> split_offsets;
  std::vector<FieldId> equality_ids;
  std::optional<int64_t> sort_order_id;
  std::optional<std::string> referenced_data_file;
  std::optional<int64_t> content_offset;  // Of a deletion vector in its Puffin file.
  std::optional<int64_t> content_bytes;

  // A commit assigns these. A new file may bring its own `sequence`.
  std::optional<int64_t> first_row_id;
  std::optional<int64_t> snapshot_id;
  std::optional<int64_t> sequence;
  std::optional<int64_t> file_sequence;

  bool size_may_be_wrong = false;  // `bytes` may be wrong, as some engines record it, so ask the store.

  bool IsDeletionVector() const { return format == kPuffinFormat; }
  // Identifies the file within its table. The path alone does not: several deletion vectors may share a Puffin file.
  std::string Key() const { return content_offset ? path + "#" + std::to_string(*content_offset) : path; }

  FIRN_FIELDS(content, path, format, spec_id, partition, record_count, bytes, metrics, split_offsets, equality_ids,
              sort_order_id, referenced_data_file, content_offset, content_bytes, first_row_id, snapshot_id, sequence,
              file_sequence)
};

inline std::vector<std::string> PathsOf(const std::vector<DataFile>& files) {
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (const DataFile& file : files) paths.push_back(file.path);
  return paths;
}

// What one commit does to a table's files.
struct FileChanges {
  bool remove_all = false;
  bool is_compaction = false;  // A compaction, which also merges every manifest that it can.
  // A manifest keeps an entry, with bounds and partition values, for each file that its commit removed. This rewrites
  // the manifests that have any.
  bool forgets_removed_files = false;
  std::vector<DataFile> added;
  // The paths of those that firn.add_files brought. They need a name mapping, and must not be in the table already.
  std::vector<std::string> adopted;
  std::vector<std::string> removed;  // By DataFile::Key.
  // For conflict detection. Maps each data file that this commit removes rows from to the sorted keys of the delete
  // files that it had when it was read. If a concurrent commit has removed the file or changed its deletes, this one
  // fails with 40001.
  std::map<std::string, std::vector<std::string>> expected;

  bool empty() const { return !remove_all && added.empty() && removed.empty() && expected.empty(); }
  FIRN_FIELDS(remove_all, is_compaction, forgets_removed_files, added, adopted, removed, expected)
};

}  // namespace firn::iceberg
