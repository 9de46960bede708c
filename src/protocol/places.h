#pragma once

// Row numbers are private to a transaction. What several transactions must agree on, such as a lock, names a row by its
// place instead: its data file, and its position there.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/values/data_file.h"
#include "iceberg/values/schema.h"

namespace firn::protocol {

using FileId = int64_t;

// The FNV-1a hash of the path, with its lowest bit set so that it is never 0. firn.row_marks stores these.
constexpr FileId FileIdOf(std::string_view path) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : path) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return static_cast<FileId>(hash | 1);
}

struct Place {
  FileId file = 0;
  int64_t position = 0;

  auto operator<=>(const Place&) const = default;
  FIRN_FIELDS(file, position)
};

// Of every row, file after file.
inline std::vector<Place> PlacesIn(const std::vector<iceberg::DataFile>& files) {
  std::vector<Place> places;
  for (const iceberg::DataFile& file : files) {
    const FileId id = FileIdOf(file.path);
    for (int64_t position = 0; position < file.record_count; ++position) places.push_back({id, position});
  }
  return places;
}

// The data files of TableView::numbered_versions, in the order of their row numbers.
struct NumberFilesRequest {
  struct File {
    FileId id = 0;
    uint64_t first_row = 0;
    uint64_t rows = 0;
    FIRN_FIELDS(id, first_row, rows)
  };
  using Reply = std::vector<File>;

  std::vector<std::string> versions;
  FIRN_FIELDS(versions)
};

// Finds rows in a version of their table, though compaction may have moved them since.
struct LocateRequest {
  struct Row {
    std::vector<Place> copies;  // The given place, and all to which a compaction has copied the row.
    std::optional<Place> live;  // The one of them that the version has, unless it has deleted the row.
    FIRN_FIELDS(copies, live)
  };
  using Reply = std::vector<Row>;

  std::string metadata_location;
  bool refuses_outside_files = true;
  std::vector<Place> places;
  std::optional<uint64_t> compaction;  // If set, it is an error if the engine has forgotten that transaction's moves.
  FIRN_FIELDS(metadata_location, refuses_outside_files, places, compaction)
};

// The places from which recent compactions have brought a row to this one, the last first.
struct TraceRequest {
  using Reply = std::vector<Place>;

  Place place;

  FIRN_FIELDS(place)
};

// Rewrites staging files as data files in the table's sort order.
struct SortRowsRequest {
  struct Reply {
    std::vector<iceberg::DataFile> files;
    std::vector<Place> places;  // Of each row, in the order of the staging files.
    FIRN_FIELDS(files, places)
  };

  std::string metadata_location;
  iceberg::Schema schema;
  std::vector<iceberg::DataFile> staged;
  // For more rows than memory has room for. `places` stays empty, and Bytes frames and End follow the Reply. They hold
  // a uint64_t for each row, in the same order: its position in `files`, taken end to end.
  bool streams_positions = false;
  FIRN_FIELDS(metadata_location, schema, staged, streams_positions)
};

}  // namespace firn::protocol
