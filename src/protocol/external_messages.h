#pragma once

// Requests about other engines' tables and commits, and about users' files and locations.

#include "common/error.h"
#include "protocol/messages.h"

namespace firn::protocol {

// Finds the columns and size of another engine's table, or of plain Parquet files.
struct DescribeRequest {
  struct Reply {
    ExternalSource version;  // `source`, pinned to its present state, so that later scans read the same rows.
    std::string uuid;        // Empty for plain files, and perhaps for a table of format version 1.
    iceberg::Schema schema;
    int64_t rows = 0;  // An estimate.
    FIRN_FIELDS(version, uuid, schema, rows)
  };

  ExternalSource source;
  FIRN_FIELDS(source)
};

struct ListFilesRequest {
  using Reply = std::vector<std::string>;
  std::string pattern;
  FIRN_FIELDS(pattern)
};

// Answered by Bytes frames with the file's content, decompressed, and End.
struct ReadFileRequest {
  std::string url;
  FIRN_FIELDS(url)
};

// Makes or replaces a file. The backend follows it with Bytes frames, or for Parquet with Batch frames, and End.
struct ExportRequest {
  using Reply = std::monostate;
  std::string path;
  std::string compression;
  std::optional<iceberg::Schema> parquet_schema;
  FIRN_FIELDS(path, compression, parquet_schema)
};

// For firn.add_files: checks existing Parquet files against a table, and describes them as its data files.
struct AddFilesRequest {
  struct Reply {
    std::vector<iceberg::DataFile> files;  // Those that have rows.
    TableVersion draft;                    // The table with them, only for checking their rows.
    // Those of `files` that stand in for files with a Parquet type that other engines would misread.
    std::vector<std::string> copies;
    std::string why_copied;
    FIRN_FIELDS(files, draft, copies, why_copied)
  };

  std::string metadata_location;
  std::vector<std::string> urls;
  std::vector<std::string> pending;  // What the transaction has added before.
  FIRN_FIELDS(metadata_location, urls, pending)
};

// Checks the version that another engine wants to commit, and says what it changes.
struct InspectCommitRequest {
  struct Reply {
    TableVersion version;
    iceberg::TableDesign design_before;
    iceberg::TableDesign design;
    bool adds_rows = false;
    bool removes_rows = false;
    bool changes_table = false;  // Its design, properties, refs or history.
    bool replaces_rows = false;  // Main does not go on from a snapshot that it had, as after CREATE OR REPLACE.
    FIRN_FIELDS(version, design_before, design, adds_rows, removes_rows, changes_table, replaces_rows)
  };

  std::string before;           // The table's current metadata file.
  std::string after;            // The metadata file that the other engine wrote.
  bool may_read_local = false;  // Whether new files may lie outside the table's folder.
  bool may_read_remote = false;
  FIRN_FIELDS(before, after, may_read_local, may_read_remote)
};

// For firn.check_setup: writes a small file at a location, reads it, lists it and deletes it.
struct ProbeStoreRequest {
  enum class Step : uint8_t { kLocation, kWrite, kRead, kList, kDelete };
  struct Reply {
    std::string url;  // The location in its canonical spelling.
    Step last_step = Step::kLocation;
    std::optional<Error> failure;  // Set if `last_step` failed.
    FIRN_FIELDS(url, last_step, failure)
  };
  std::string location;
  FIRN_FIELDS(location)
};

// Whether another engine has written a manifest list or a metadata file on top of a version, for a commit to come.
struct StartedCommitRequest {
  using Reply = bool;

  std::string metadata_location;

  FIRN_FIELDS(metadata_location)
};

}  // namespace firn::protocol
