#pragma once

// Requests about other engines' tables and commits, and about users' files.

#include "protocol/messages.h"

namespace firn::protocol {

struct DescribeRequest {
  struct Reply {
    ExternalSource version;  // Leads to the same rows from now on.
    std::string uuid;        // Version 1 and plain files may have none.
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

// Makes a version of a table that has these Parquet files too.
struct AddFilesRequest {
  struct Reply {
    TableVersion version;
    int64_t rows = 0;
    FIRN_FIELDS(version, rows)
  };

  std::string metadata_location;
  std::vector<std::string> urls;
  FIRN_FIELDS(metadata_location, urls)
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
    FIRN_FIELDS(version, design_before, design, adds_rows, removes_rows, changes_table)
  };

  std::string before;
  std::string after;
  bool may_read_local = false;  // Whether new files may lie outside the table's folder.
  bool may_read_remote = false;
  FIRN_FIELDS(before, after, may_read_local, may_read_remote)
};

}  // namespace firn::protocol
