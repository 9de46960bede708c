#pragma once

// Requests about remote tables: those that we write to, and whose pointer another catalog keeps.

#include "common/error.h"
#include "protocol/catalog_messages.h"

namespace firn::protocol {

// What a catalog says about a table. Reading its files may take `credentials`, so that is a request of its own.
struct RemoteVersion {
  std::string metadata_location;  // Empty for a table whose creation is staged...
  std::string staged_metadata;    // ...which has this instead.
  std::string folder;
  std::map<std::string, std::string> credentials;  // For that folder. Empty if the catalog gives none.
  FIRN_FIELDS(metadata_location, staged_metadata, folder, credentials)
};

struct LoadRemoteRequest {
  using Reply = RemoteVersion;
  CatalogEntry entry;
  FIRN_FIELDS(entry)
};

// Stages the table's creation, or makes it at once if the catalog cannot stage it.
struct CreateRemoteRequest {
  using Reply = RemoteVersion;
  CatalogEntry entry;
  iceberg::TableDesign design;
  std::string location;  // Empty to let the catalog choose.
  FIRN_FIELDS(entry, design, location)
};

// Reads that version's metadata file. Staged metadata is written as a draft.
struct DescribeRemoteRequest {
  using Reply = DescribedTable;
  RemoteVersion version;
  FIRN_FIELDS(version)
};

// Rows on a branch of their own, which wait to be appended to main.
struct StagedRows {
  std::string branch;
  int64_t snapshot_id = 0;
  FIRN_FIELDS(branch, snapshot_id)
};

// Makes one commit in the catalog, on top of the table's latest version, and tries again after a conflict that allows
// it.
struct RemoteCommitRequest {
  struct Reply {
    std::optional<Error> failure;
    bool is_in_doubt = false;  // With `failure`: the commit may have been made, or may yet be.
    int64_t snapshot_id = 0;   // Of the new snapshot, if there is one.
    FIRN_FIELDS(failure, is_in_doubt, snapshot_id)
  };

  CatalogEntry entry;
  std::string base;   // The version that the transaction has seen. Empty if it creates the table.
  std::string draft;  // That version with a new design, if there is one.
  iceberg::FileChanges changes;
  std::string staging_branch;        // If set, the snapshot goes there and not to main.
  std::optional<StagedRows> staged;  // Appends those instead of `changes`, unless that has been done.
  FIRN_FIELDS(entry, base, draft, changes, staging_branch, staged)
};

}  // namespace firn::protocol
