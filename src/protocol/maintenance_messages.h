#pragma once

// Requests for maintenance (compaction, snapshot expiry, deleting files), for changes to branches and tags, and for
// reports about a table.

#include "protocol/messages.h"

namespace firn::protocol {

// One bounded step of compaction: it writes the new files, and leaves the commit to the backend.
struct CompactRequest {
  enum class Effort : uint8_t {
    kAboveThresholds,  // The background worker: only what has passed its thresholds.
    kUntilDone,        // VACUUM: until no small files are left to merge, and no deletes to apply.
    kFull,             // VACUUM FULL: every file up to `last_sequence`.
  };
  struct Reply {
    std::optional<iceberg::FileChanges> changes;  // None if there is nothing to do.
    int64_t files = 0;                            // The data files of this step, and their size.
    int64_t bytes = 0;
    int64_t files_left = 0;  // This step's included.
    int64_t bytes_left = 0;
    int64_t last_sequence = 0;
    // Set if nothing was done because a commit to main would prevent a fast-forward to this branch.
    std::string waiting_branch;
    FIRN_FIELDS(changes, files, bytes, files_left, bytes_left, last_sequence, waiting_branch)
  };

  std::string metadata_location;
  iceberg::Schema schema;
  Effort effort = Effort::kUntilDone;
  std::optional<int64_t> last_sequence;
  bool plan_only = false;
  bool refuses_outside_files = true;
  FIRN_FIELDS(metadata_location, schema, effort, last_sequence, plan_only, refuses_outside_files)
};

// The snapshots to expire, and the iceberg::ExpiryRule that chose them.
struct ExpiryPlan {
  int64_t now_ms = 0;
  int64_t max_age_ms = 0;
  bool ages_from_replacement = false;
  std::vector<int64_t> snapshots;
  FIRN_FIELDS(now_ms, max_age_ms, ages_from_replacement, snapshots)
};

// Chooses the snapshots to expire, and finds the files that only they refer to. That reads every manifest, so it is
// done before the commit lock is taken.
struct PlanExpiryRequest {
  struct Reply {
    std::optional<ExpiryPlan> plan;
    std::vector<std::string> freed;  // Files in the table's folder that nothing will refer to after the expiry.
    FIRN_FIELDS(plan, freed)
  };

  std::string metadata_location;
  int64_t max_age_ms = 0;
  bool ages_from_replacement = false;
  FIRN_FIELDS(metadata_location, max_age_ms, ages_from_replacement)
};

// Carries out a plan, under the commit lock. The table may have changed since the plan was made.
struct ExpireRequest {
  using Reply = std::optional<TableVersion>;  // None if a planned snapshot must now be kept, or if nothing changes.
  std::string metadata_location;
  ExpiryPlan plan;
  FIRN_FIELDS(metadata_location, plan)
};

// Finds the files that a crash has left in a table's folder. Nothing refers to a running transaction's files either, so
// a file is an orphan only if its name (iceberg::FileTag) shows that `owner` wrote it in a transaction that has ended.
struct FindOrphansRequest {
  using Reply = std::vector<std::string>;
  std::string metadata_location;
  std::string owner;
  // The xmax and xip of a PostgreSQL snapshot, taken before `metadata_location` was read. In the other order, the files
  // of a transaction that committed in between would look like orphans.
  uint64_t next_transaction = 0;
  std::vector<uint64_t> running;
  FIRN_FIELDS(metadata_location, owner, next_transaction, running)
};

// Deletes `paths`, except for files outside `folder` and files that `metadata_location` still refers to.
struct DeleteFilesRequest {
  using Reply = std::monostate;
  std::string folder;
  std::string metadata_location;  // Empty for a dropped table.
  std::vector<std::string> paths;
  FIRN_FIELDS(folder, metadata_location, paths)
};

// Deletes the files in a dropped table's folder that its metadata refers to or that `owner` wrote. Returns their
// number.
struct PurgeRequest {
  using Reply = int64_t;
  std::string folder;
  std::string metadata_location;
  std::string owner;
  FIRN_FIELDS(folder, metadata_location, owner)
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
