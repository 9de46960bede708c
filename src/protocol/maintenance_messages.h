#pragma once

// Requests that tidy a table, change its history or describe it.

#include "protocol/messages.h"

namespace firn::protocol {

// One bounded step of compaction: it writes the new files, and leaves the commit to the backend.
struct CompactRequest {
  enum class Effort : uint8_t {
    kWorthwhile,  // What has passed the worker's thresholds.
    kTidy,        // Until nothing is left to merge or apply.
    kFull,        // Every file up to `last_sequence`.
  };
  struct Reply {
    std::optional<iceberg::FileChanges> changes;  // None if there is nothing to do.
    int64_t files = 0;                            // The data files of this step, and their size.
    int64_t bytes = 0;
    int64_t files_left = 0;  // This step's included.
    int64_t bytes_left = 0;
    int64_t last_sequence = 0;
    std::string waiting_branch;  // Nothing is done, since that would keep this branch from being published.
    FIRN_FIELDS(changes, files, bytes, files_left, bytes_left, last_sequence, waiting_branch)
  };

  std::string metadata_location;
  iceberg::Schema schema;
  Effort effort = Effort::kTidy;
  std::optional<int64_t> last_sequence;
  bool plan_only = false;
  bool refuses_outside_files = true;
  FIRN_FIELDS(metadata_location, schema, effort, last_sequence, plan_only, refuses_outside_files)
};

struct ExpiryPlan {
  int64_t now_ms = 0;
  int64_t max_age_ms = 0;
  bool counts_from_successor = false;
  std::vector<int64_t> snapshots;
  FIRN_FIELDS(now_ms, max_age_ms, counts_from_successor, snapshots)
};

// The slow half of an expiry, which needs no commit lock.
struct PlanExpiryRequest {
  struct Reply {
    std::optional<ExpiryPlan> plan;
    std::vector<std::string> freed;  // Inside the table's folder.
    FIRN_FIELDS(plan, freed)
  };

  std::string metadata_location;
  int64_t max_age_ms = 0;
  bool counts_from_successor = false;
  FIRN_FIELDS(metadata_location, max_age_ms, counts_from_successor)
};

struct ExpireRequest {
  using Reply = std::optional<TableVersion>;  // None if a snapshot has been given a new use since the plan.
  std::string metadata_location;
  ExpiryPlan plan;
  FIRN_FIELDS(metadata_location, plan)
};

// Finds the files that nothing refers to, among those of `owner` whose transactions had ended.
struct FindOrphansRequest {
  using Reply = std::vector<std::string>;
  std::string metadata_location;
  std::string owner;
  uint64_t next_transaction = 0;  // As of before the pointer was read, like `running`.
  std::vector<uint64_t> running;
  FIRN_FIELDS(metadata_location, owner, next_transaction, running)
};

// Deletes those of `paths` that are in the table's folder, unless the version refers to them.
struct DeleteFilesRequest {
  using Reply = std::monostate;
  std::string folder;
  std::string metadata_location;  // Empty for a dropped table.
  std::vector<std::string> paths;
  FIRN_FIELDS(folder, metadata_location, paths)
};

// Deletes the files in a dropped table's folder that it referred to or that `owner` wrote, and counts them.
struct PurgeRequest {
  using Reply = int64_t;
  std::string folder;
  std::string metadata_location;
  std::string owner;
  FIRN_FIELDS(folder, metadata_location, owner)
};

struct HistoryRequest {
  enum class Action : uint8_t { kCreateTag, kCreateBranch, kDropTag, kDropBranch, kRollBack, kFastForward };
  using Reply = TableVersion;
  std::string address;  // Its snapshot is the one for a new ref, or to roll back to.
  Action action = Action::kCreateTag;
  std::string name;
  std::string target;
  FIRN_FIELDS(address, action, name, target)
};

// Writes a version again under the next number, unless its own name has the highest already.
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
