#pragma once

// All that PostgreSQL keeps about an Iceberg table: a row in each of three heap tables. The rows of the table itself
// are whatever the metadata pointer leads to, so the MVCC of that one heap row makes Iceberg's versions transactional.

#include <optional>
#include <string>
#include <vector>

#include <set>
#include "iceberg/values/schema.h"
#include "postgres/pg/server.h"
#include "protocol/messages.h"
#include "protocol/remote_messages.h"

namespace firn {

// Only DDL changes it. Like PostgreSQL's own catalogs, it is read in its newest state, whatever the snapshot.
struct Definition {
  std::string uuid;
  std::string folder;
  std::string owner;  // See OwnerId.
  iceberg::Schema schema;
  // For field id N, at N - 1: the attribute that it was made for, in the table or in a composite type.
  // Its length is the last id that was given out.
  std::vector<int16_t> attnums;

  bool operator==(const Definition&) const = default;
};

// Names the table's current metadata file. Each commit moves it, and it is read under the statement's snapshot.
struct MetadataPointer {
  std::string metadata_location;
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t removals = 0;         // How many commits have removed rows that a write buffer had not.
  int64_t outside_commits = 0;  // How many have added files outside the folder, with the privilege for that.

  // Until such a commit, a path outside the folder can only be damage or forgery, and is never opened.
  bool refuses_outside_files() const { return outside_commits == 0; }
};

std::optional<Definition> FindDefinition(Oid relid);
void ReplaceDefinition(Oid relid, const Definition& definition);
void SetOwner(Oid relid, const std::string& owner);

// The pointer of a remote table is kept by another catalog, and its row here has an empty location, unless this
// transaction's DDL has put a draft there. This asks that catalog. The module sets it to RemotePointer.
inline MetadataPointer (*ask_remote_catalog)(Oid relid) = nullptr;

// The row as it is stored. A null `snapshot` means the newest committed one.
std::optional<MetadataPointer> FindPointer(Oid relid, Snapshot snapshot);
MetadataPointer NewestPointer(Oid relid);
// For an estimate: the rows of the version that this backend has last looked at.
int64_t RecentRowCount(Oid relid);
// The newest pointer's location, or the one before. Nothing if there is none.
std::optional<std::string> NewestLocation(Oid relid, bool is_previous);
// Takes the table's commit lock, and returns the pointer that cannot move while it is held.
MetadataPointer LockPointer(Oid relid);
void MovePointer(Oid relid, const MetadataPointer& locked, const protocol::TableVersion& version, bool removed_rows);

// Puts a remote table's row back to an empty location, with these estimates.
void ClearRemotePointer(Oid relid, int64_t rows, int64_t bytes);

// The last move to a remote archive that has committed here. See transaction/remote_commit.h.
std::optional<protocol::StagedRows> FindStagedMove(Oid relid);
void RecordStagedMove(Oid relid, const protocol::StagedRows& rows);

// The tables whose pointers this transaction has made or moved, maybe in a subtransaction that was rolled back.
std::set<Oid> TakeMovedPointers();

// See transaction/file_bounds.h. Empty unless those of that version are stored.
std::string FindStoredBounds(Oid relid, const std::string& metadata_location);
void ReplaceStoredBounds(Oid relid, const std::string& metadata_location, const std::string& bounds);

std::vector<Oid> AllIcebergTables();

// Changed under the table's ShareUpdateExclusiveLock. A time of 0 means never.
struct MaintenanceRecord {
  std::string tidy_location;  // The last version that had nothing left to compact.
  TimestampTz finished_at = 0;
  TimestampTz swept_at = 0;
  TimestampTz failed_at = 0;
  std::string error;
};

MaintenanceRecord FindMaintenance(Oid relid);
void RecordMaintenance(Oid relid, const MaintenanceRecord& record);

void RegisterTable(Oid relid, const Definition& definition, const protocol::TableVersion& version);
// Leaves a note of the table's files in firn.dropped_tables. Does nothing for a table that is not registered.
void UnregisterTable(Oid relid);

}  // namespace firn
