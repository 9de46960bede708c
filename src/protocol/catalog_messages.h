#pragma once

// Requests to the engine for serving the REST catalog protocol, and for tables that exist before their relation does.

#include "protocol/messages.h"

namespace firn::protocol {

// The JSON of a version, with all of its history, even if the file has been thinned.
struct MetadataTextRequest {
  using Reply = std::string;
  std::string metadata_location;
  bool only_named_snapshots = false;  // Leaves out those that no branch or tag points at.
  FIRN_FIELDS(metadata_location, only_named_snapshots)
};

// The folder that a new table would get. `place.design` is not used.
struct TableFolderRequest {
  using Reply = std::string;
  CreateTableRequest place;
  FIRN_FIELDS(place)
};

// Turns a client's CreateTableRequest into a first version. It writes nothing.
struct StageTableRequest {
  struct Reply {
    std::string updates;   // That make the version.
    std::string metadata;  // Its JSON.
    FIRN_FIELDS(updates, metadata)
  };

  std::string request;
  std::string uuid;
  std::string folder;
  FIRN_FIELDS(request, uuid, folder)
};

// Writes the version that a client's updates make, if its requirements hold. See iceberg/updates.h.
struct UpdateTableRequest {
  using Reply = TableVersion;
  std::string metadata_location;  // Empty for a new table, whose folder must have no metadata file yet.
  std::string requirements;
  std::string updates;
  FIRN_FIELDS(metadata_location, requirements, updates)
};

// An Iceberg table that is about to get a relation.
struct DescribedTable {
  std::string uuid;
  TableVersion version;
  iceberg::TableDesign design;
  FIRN_FIELDS(uuid, version, design)
};

// Checks that a table can be one of ours, as InspectCommitRequest does for a commit.
struct InspectTableRequest {
  using Reply = DescribedTable;
  std::string metadata_location;
  bool may_read_local = false;  // Whether its files may lie outside its folder.
  bool may_read_remote = false;
  FIRN_FIELDS(metadata_location, may_read_local, may_read_remote)
};

// Writes the first version of a table under this database, which shows its earlier owner that it has been registered.
struct RegisterTableRequest {
  using Reply = TableVersion;
  std::string metadata_location;
  int32_t format_version = 2;
  FIRN_FIELDS(metadata_location, format_version)
};

// A draft with the same columns, but no rows, partitions or order, and no history.
struct BlankVersionRequest {
  using Reply = TableVersion;
  std::string uuid;
  std::string folder;
  iceberg::TableDesign design;
  FIRN_FIELDS(uuid, folder, design)
};

}  // namespace firn::protocol
