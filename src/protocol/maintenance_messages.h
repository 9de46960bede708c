#pragma once

// Requests for maintenance (compaction, snapshot expiry, deleting files), for changes to branches and tags, and for
// reports about a table.

#include <algorithm>
#include <map>

#include "iceberg/values/expiry_rule.h"
#include "protocol/messages.h"

namespace firn::protocol {

// One bounded step of compaction: it writes the new files, and leaves the commit to the backend.
struct CompactRequest {
  enum class Effort : uint8_t {
    kAboveThresholds,  // The background worker: only what has passed its thresholds.
    kUntilDone,        // VACUUM: until no small files are left to merge, and no deletes to apply.
    kFull,             // VACUUM FULL: every file up to `last_sequence`.
    kPurge,            // firn.purge: every file up to `last_sequence` that has deleted rows, and their delete files.
  };
  struct Reply {
    std::optional<iceberg::FileChanges> changes;  // None if there is nothing to do.
    int64_t files = 0;                            // The data files of this step, and their size.
    int64_t bytes = 0;
    int64_t deleted_rows = 0;  // Of those files.
    int64_t files_left = 0;    // This step's included.
    int64_t bytes_left = 0;
    int64_t last_sequence = 0;
    // Set if nothing was done because a commit to main would prevent a fast-forward to this branch.
    std::string waiting_branch;
    FIRN_FIELDS(changes, files, bytes, deleted_rows, files_left, bytes_left, last_sequence, waiting_branch)
  };

  std::string metadata_location;
  iceberg::Schema schema;
  Effort effort = Effort::kUntilDone;
  std::optional<int64_t> last_sequence;
  bool plan_only = false;
  bool refuses_outside_files = true;
  uint64_t transaction = 0;         // The engine remembers under this id where it puts each row.
  uint64_t oldest_transaction = 0;  // Every snapshot sees those before it, so their moves are forgotten.
  FIRN_FIELDS(metadata_location, schema, effort, last_sequence, plan_only, refuses_outside_files, transaction,
              oldest_transaction)
};

// Fits a compaction's changes to a later version of the table: rows that were deleted meanwhile are deleted from its
// new files too.
struct CatchUpRequest {
  using Reply = std::optional<iceberg::FileChanges>;  // None if the compaction must give up.

  std::string compacted_location;
  std::string metadata_location;
  bool refuses_outside_files = true;
  uint64_t transaction = 0;
  iceberg::FileChanges changes;
  bool spares_branches = true;  // See CompactRequest::Reply::waiting_branch.
  FIRN_FIELDS(compacted_location, metadata_location, refuses_outside_files, transaction, changes, spares_branches)
};

// The snapshots to expire, and the rule that chose them.
struct ExpiryPlan {
  iceberg::ExpiryRule rule;
  std::vector<int64_t> snapshots;
  FIRN_FIELDS(rule, snapshots)
};

// Chooses the snapshots to expire, and finds the files that only they refer to. That reads every manifest, so it is
// done before the commit lock is taken.
struct PlanExpiryRequest {
  struct Reply {
    std::optional<ExpiryPlan> plan;
    std::vector<std::string> freed;          // Files in the table's folder that nothing will refer to after the expiry.
    std::vector<std::string> freed_outside;  // The same outside it. They are never deleted.
    FIRN_FIELDS(plan, freed, freed_outside)
  };

  std::string metadata_location;
  iceberg::ExpiryRule rule;  // The engine fills in the time.
  FIRN_FIELDS(metadata_location, rule)
};

// Carries out a plan, under the commit lock. The table may have changed since the plan was made.
struct ExpireRequest {
  using Reply = std::optional<TableVersion>;  // None if a planned snapshot must now be kept, or if nothing changes.
  std::string metadata_location;
  ExpiryPlan plan;
  FIRN_FIELDS(metadata_location, plan)
};

// Tells which files a database's ended transactions wrote, by their names (iceberg::FileTag). Nothing refers to a
// running transaction's files yet, so only these can be taken for orphans.
struct EndedWriters {
  bool HasEnded(uint64_t transaction) const {
    return transaction < next_transaction && std::ranges::count(running, transaction) == 0;
  }

  std::string owner;
  // The xmax and xip of a PostgreSQL snapshot, taken before the table's pointer was read. In the other order, the files
  // of a transaction that committed in between would look like orphans.
  uint64_t next_transaction = 0;
  std::vector<uint64_t> running;
  FIRN_FIELDS(owner, next_transaction, running)
};

// Lists a table's folder, and returns the orphans: files of `writers` that the metadata does not refer to. It also
// thins their superseded metadata files that are still whole.
struct SweepRequest {
  using Reply = std::vector<std::string>;
  std::string metadata_location;
  EndedWriters writers;
  bool owns_table = false;  // Then it also mends the version hint.
  FIRN_FIELDS(metadata_location, writers, owns_table)
};

// Lists a table's folder, and adds up its files by what they are kept for.
struct StorageRequest {
  struct Reply {
    int64_t data_bytes = 0;                 // The data and delete files of the current snapshot.
    int64_t history_bytes = 0;              // Those that only other snapshots have.
    int64_t metadata_bytes = 0;             // All else that the metadata refers to.
    int64_t orphan_bytes = 0;               // Files of `writers` that it does not refer to.
    int64_t running_bytes = 0;              // Files of that database's running transactions.
    std::map<std::string, int64_t> strays;  // The rest, with their sizes.
    FIRN_FIELDS(data_bytes, history_bytes, metadata_bytes, orphan_bytes, running_bytes, strays)
  };

  std::string metadata_location;
  EndedWriters writers;
  FIRN_FIELDS(metadata_location, writers)
};

// Removes from the disk cache the files in the table's folder that it does not refer to.
struct EvictRequest {
  using Reply = std::monostate;
  std::string metadata_location;
  bool had_outside_files = false;  // We no longer know which, so then all others' files go too.
  FIRN_FIELDS(metadata_location, had_outside_files)
};

// Deletes `paths`, except for files outside `folder` and files that `metadata_location` still refers to.
struct DeleteFilesRequest {
  using Reply = int64_t;  // How many it has deleted.
  std::string folder;
  std::string metadata_location;  // Empty for a dropped table.
  std::vector<std::string> paths;
  FIRN_FIELDS(folder, metadata_location, paths)
};

// Deletes the files in a dropped table's folder that its metadata refers to or that `owner` wrote.
struct DeleteTableRequest {
  struct Reply {
    int64_t deleted = 0;
    bool is_done = false;
    FIRN_FIELDS(deleted, is_done)
  };

  std::string folder;
  std::string metadata_location;
  std::string owner;
  std::optional<int64_t> most_files;  // Of those that `owner` wrote. A later request goes on with the rest.
  FIRN_FIELDS(folder, metadata_location, owner, most_files)
};

// Writes an empty file that has the new owner in its name. A table that is adopted and never written would otherwise
// seem to be its dropped owner's alone.
struct MarkOwnerRequest {
  using Reply = std::string;  // The file.
  std::string folder;
  bool gives_away = false;  // The mark then says that another catalog may have the table.
  FIRN_FIELDS(folder, gives_away)
};

// The folders of our tables at or under a location, whichever database they belong to.
struct ListTableFoldersRequest {
  using Reply = std::vector<std::string>;
  std::string location;
  FIRN_FIELDS(location)
};

// Describes what a table's folder holds, without reading its metadata.
struct FolderRequest {
  struct Reply {
    int64_t files = 0;
    int64_t bytes = 0;
    std::map<std::string, uint64_t> first_transactions;  // For each owner whose name is in a file's.
    bool is_given_away = false;
    FIRN_FIELDS(files, bytes, first_transactions, is_given_away)
  };

  std::string folder;
  bool deletes = false;  // It also deletes all of those files.
  FIRN_FIELDS(folder, deletes)
};

// Creates, drops or moves a branch or a tag.
struct HistoryRequest {
  enum class Action : uint8_t { kCreateTag, kCreateBranch, kDropTag, kDropBranch, kRollBack, kFastForward };
  using Reply = TableVersion;
  std::string address;  // An iceberg::VersionAddress: the snapshot for a new ref, or to roll back to.
  Action action = Action::kCreateTag;
  std::string name;    // The branch or tag to change.
  std::string target;  // The ref to fast-forward to.
  FIRN_FIELDS(address, action, name, target)
};

// Some readers take the metadata file with the highest number for the current one. If they would miss this file (see
// iceberg::NeedsNumberedSuccessor), writes a copy under the next number.
struct NumberVersionRequest {
  using Reply = std::optional<TableVersion>;
  std::string metadata_location;
  FIRN_FIELDS(metadata_location)
};

// A listing about a table, as rows for the SQL function of that name.
struct ReportRequest {
  enum class Kind : uint8_t { kSummary, kPartitions, kFiles, kSnapshots, kRefs, kLakeFiles, kLakeMetadata, kProblems };
  using Value = std::variant<std::monostate, bool, int64_t, std::string>;
  using Reply = std::vector<std::vector<Value>>;
  Kind kind = Kind::kSummary;
  std::string address;
  bool refuses_outside_files = true;
  FIRN_FIELDS(kind, address, refuses_outside_files)
};

}  // namespace firn::protocol
