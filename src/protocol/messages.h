#pragma once

// What a backend can ask of the engine about its own tables. Unless it says otherwise, a request is answered by one
// Reply frame.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/row_set.h"
#include "iceberg/values/data_file.h"
#include "iceberg/values/predicate.h"
#include "iceberg/values/table_design.h"
#include "protocol/batch.h"
#include "protocol/external_source.h"
#include "protocol/places.h"
#include "protocol/row_order.h"

namespace firn::protocol {

// A TID needs a number for each row, and Iceberg has none that fits, so each transaction numbers rows for itself.
// Committed rows count from 0, file after file, through the versions of the table in the order that the transaction saw
// them (TableView::numbered_versions). The rows that it inserts count from kFirstOwnRow.
inline constexpr uint64_t kFirstOwnRow = uint64_t{1} << 45;
inline constexpr uint64_t kRowNumberLimit = uint64_t{1} << 46;

// An aggregate over one scan that metadata may answer for a file in which every row matches, so that it is not read.
// The DuckDB variable "unread_N_M" holds the value of scan N's summary M over all such files, for the SQL to merge.
struct Summary {
  enum class Kind : uint8_t { kRows, kValues, kMin, kMax };

  Kind kind = Kind::kRows;
  iceberg::FieldId field = 0;

  FIRN_FIELDS(kind, field)
};

inline std::string SummaryVariable(size_t scan, size_t summary) {
  return "unread_" + std::to_string(scan) + "_" + std::to_string(summary);
}

// Says that the query uses only the first `count` rows of a scan, in an order that starts with this column.
struct FirstRows {
  iceberg::FieldId field = 0;
  bool is_descending = false;
  bool nulls_first = false;
  int64_t count = 0;

  FIRN_FIELDS(field, is_descending, nulls_first, count)
};

// In a query's SQL, scan N is `iceberg_scan('N')`. Beside the table's columns, the SQL can select the index of a row's
// file, the row's number, and its `_row_id` of format version 3.
inline constexpr char kScanFunction[] = "iceberg_scan";
inline constexpr char kFileIndexSql[] = "firn_file";
inline constexpr char kRowNumberSql[] = "(firn_first_row + file_row_number)";
inline constexpr char kRowLineageSql[] = "coalesce(firn_lineage, firn_first_lineage + file_row_number)";

// Rows that the backend sends with a query are its inputs. In the SQL, input N is `heap_rows(N)`.
inline constexpr char kInputFunction[] = "heap_rows";
inline constexpr size_t kInputBatchRows = 2048;

// A function that the engine lacks is computed by the backend. In the SQL, `backend_call(N, arguments...)` is the value
// of the backend's expression N. At any time after the inputs, the engine may send a Call frame with arguments that it
// has not met before. The backend answers with a Batch frame of their results, or hangs up.
inline constexpr char kCallFunction[] = "backend_call";

struct Call {
  int32_t expression = 0;
  Batch arguments;

  FIRN_FIELDS(expression, arguments)
};

// Inserted rows that are in a file. A staged file is neither partitioned nor sorted, and is rewritten at commit.
struct PendingFile {
  iceberg::DataFile file;
  uint64_t first_row = 0;
  bool staged = false;
  bool adopted = false;  // By firn.add_files. It is the user's, and must never be deleted.
  FIRN_FIELDS(file, first_row, staged, adopted)
};

// Inserted rows that are too few for a file yet.
struct PendingRows {
  iceberg::Schema schema;
  uint64_t first_row = 0;
  Batch batch;
  FIRN_FIELDS(schema, first_row, batch)
};

// An equality delete file that is not committed yet. It applies to committed files by its sequence number, and to the
// rows that the transaction inserted before it: those with a number below `own_rows_end`.
struct PendingEqualityDeletes {
  iceberg::DataFile file;
  uint64_t own_rows_end = 0;
  FIRN_FIELDS(file, own_rows_end)
};

// A table as one statement sees it: a committed version, with its transaction's changes laid over it.
struct TableView {
  std::string metadata_location;  // Empty when no committed row is visible.
  std::string newest_location;    // Has the specs and schemas of the pending changes. Set if there are any.
  std::vector<std::string> numbered_versions;  // The metadata files whose rows have numbers. See kFirstOwnRow.
  std::vector<PendingFile> files;
  std::vector<PendingRows> rows;
  std::vector<PendingEqualityDeletes> equality_deletes;
  std::vector<Place> tombstones;           // Sorted. Committed rows that the write buffer has removed.
  RowSet hidden;                           // Removed, rolled back, or inserted by a later command.
  std::optional<ExternalSource> external;  // Set instead of all the rest.
  bool refuses_outside_files = true;       // A committed file outside the table's folder is an error.
  FIRN_FIELDS(metadata_location, newest_location, numbered_versions, files, rows, equality_deletes, tombstones, hidden,
              external, refuses_outside_files)
};

struct TableScan {
  TableView view;
  iceberg::Schema columns;         // Under the names that the SQL uses.
  iceberg::Predicate predicate;    // For pruning only: the SQL does the filtering.
  std::optional<RowRange> window;  // Leaves out the rows with other numbers.
  bool include_deleted = false;    // Reads `window` from any numbered version, with no deletes applied.
  bool take_whole_files = false;   // Reports the files in which every row matches, instead of reading them.
  std::string changed_since;       // An earlier version. Skips files that can show no row which was not visible there.
  // The SQL does not name this scan: its files are read as part of that earlier one, whose other members apply.
  std::optional<int32_t> part_of;
  std::vector<Summary> summaries;  // If set, a whole file is taken only if its metadata has them all.
  std::optional<FirstRows> first_rows;
  FIRN_FIELDS(view, columns, predicate, window, include_deleted, take_whole_files, changed_since, part_of, summaries,
              first_rows)
};

struct ScanReport {
  int64_t files_scanned = 0;
  int64_t files_skipped = 0;
  int64_t bytes_scanned = 0;  // The size of those files.
  int64_t rows_scanned = 0;   // Their rows, and the transaction's own, that are not deleted.
  std::vector<RowRange> whole_files;
  int64_t whole_file_rows = 0;  // Deleted rows are not counted.
  FIRN_FIELDS(files_scanned, files_skipped, bytes_scanned, rows_scanned, whole_files, whole_file_rows)
};

struct Parameter {
  iceberg::Type type;
  std::vector<iceberg::Literal> values;  // One, unless it is a list.
  bool is_list = false;
  FIRN_FIELDS(type, values, is_list)
};

// The backend follows it with Batch frames and End. The files are durable when the Reply comes.
// Writes rows to new Parquet files, without committing them.
struct WriteRequest {
  enum class Purpose : uint8_t { kData, kStaging, kEqualityDeletes };
  struct Reply {
    std::vector<iceberg::DataFile> files;  // In the order of the rows, unless the table is partitioned.
    RowOrder order;                        // Filled in only with `reports_order`.
    FIRN_FIELDS(files, order)
  };

  std::string metadata_location;
  iceberg::Schema schema;
  Purpose purpose = Purpose::kData;
  std::string deletes_from;  // The version of the table whose rows equality deletes apply to.
  bool reports_order = false;
  FIRN_FIELDS(metadata_location, schema, purpose, deletes_from, reports_order)
};

// The backend follows it with Batch frames and End for each input. It is answered by a Reply; then, unless `explain` or
// `write` is set, by Batch frames and End.
struct QueryRequest {
  struct Reply {
    std::vector<ScanReport> scans;
    std::vector<std::string> plan;  // Indented lines.
    std::vector<iceberg::DataFile> written;
    FIRN_FIELDS(scans, plan, written)
  };

  struct Input {
    iceberg::Schema schema;
    uint64_t estimated_rows = 0;

    FIRN_FIELDS(schema, estimated_rows)
  };

  std::string sql;                    // Holds no text that a user wrote: values are parameters.
  std::vector<Parameter> parameters;  // $1, $2, ...
  std::vector<TableScan> scans;
  std::vector<Input> inputs;
  std::vector<iceberg::Type> calls;   // The result type of each expression of the backend's. See Call.
  bool explain = false;               // No input is sent then.
  std::optional<WriteRequest> write;  // If set, the result is written to files instead of being sent.
  bool only_scans = false;            // The SQL returns rows of one scan, so none if that has no file.
  FIRN_FIELDS(sql, parameters, scans, inputs, calls, explain, write, only_scans)
};

// Writes the data and delete files that a transaction's pending changes still need. This is the slow part of a commit,
// so it is done before the commit lock is taken.
struct FinalFilesRequest {
  struct Reply {
    iceberg::FileChanges changes;
    FIRN_FIELDS(changes)
  };

  TableView view;
  iceberg::Schema schema;
  int32_t copy_on_write_percent = 0;  // A file with more of its rows deleted is rewritten, and gets no delete file.
  FIRN_FIELDS(view, schema, copy_on_write_percent)
};

// A version of a table that is durable, and becomes current when the backend commits a pointer to it.
struct TableVersion {
  std::string metadata_location;
  std::string folder;
  int64_t rows = 0;  // An estimate: equality deletes are not subtracted.
  int64_t bytes = 0;
  std::vector<std::string> new_files;  // To discard if the transaction aborts.
  bool adds_outside_files = false;     // It adds files outside `folder`, which the user was allowed to name.
  // Other writers' metadata files that have just fallen off the metadata log. Their names do not mark them as orphans,
  // so nothing would find them again.
  std::vector<std::string> unlogged_files;
  FIRN_FIELDS(metadata_location, folder, rows, bytes, new_files, adds_outside_files, unlogged_files)
};

// Writes one snapshot on top of `metadata_location`. The backend holds the table's commit lock.
struct CommitRequest {
  using Reply = TableVersion;
  std::string metadata_location;
  iceberg::FileChanges changes;
  bool is_draft = false;  // For a commit during a statement. See iceberg::IsDraft.
  FIRN_FIELDS(metadata_location, changes, is_draft)
};

struct CreateTableRequest {
  using Reply = TableVersion;
  std::string prefix;
  std::vector<std::string> names;  // Database, schema and table, to name the folder after.
  std::string uuid;
  iceberg::TableDesign design;
  FIRN_FIELDS(prefix, names, uuid, design)
};

// A new table with new files for the rows of main and of every branch and tag.
struct CopyTableRequest {
  using Reply = TableVersion;
  std::string metadata_location;
  bool refuses_outside_files = true;
  iceberg::Schema schema;
  CreateTableRequest place;  // Where the new table goes. Its `design` is not used.
  FIRN_FIELDS(metadata_location, refuses_outside_files, schema, place)
};

struct AlterTableRequest {
  using Reply = TableVersion;
  std::string metadata_location;
  iceberg::TableDesign design;
  bool has_adopted_files = false;  // Pending ones, whose columns have the names from before this change.
  FIRN_FIELDS(metadata_location, design, has_adopted_files)
};

// Deletes files that a transaction wrote and no commit refers to. At its end, it also tells of the versions that it has
// committed, for their tables' version hints.
struct DiscardRequest {
  using Reply = std::monostate;
  std::vector<std::string> paths;
  std::vector<std::string> committed_versions;
  FIRN_FIELDS(paths, committed_versions)
};

}  // namespace firn::protocol
