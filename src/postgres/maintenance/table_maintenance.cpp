#include "postgres/maintenance/table_maintenance.h"

#include "common/text.h"
#include "postgres/catalog/deletion_queue.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/maintenance/lock_waits.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/settings/settings.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

using Effort = protocol::CompactRequest::Effort;

constexpr int kOrphanSearchIntervalSeconds = 3600;
constexpr int64_t kOverdueFiles = 20;

constexpr char kRowsAreLocked[] = "An open transaction has updated, deleted or locked its rows.";
constexpr char kCommitIsOpen[] = "An open transaction has added files to it, or changed its history.";

// Slots of pg_stat_get_progress_info that VACUUM leaves free. The view firn.maintenance_progress reads them.
enum Progress : uint8_t { kPhase = 15, kFilesTotal = 16, kFilesDone = 17, kBytesTotal = 18, kBytesDone = 19 };
// The values of kPhase, which that view turns into names.
enum Phase : uint8_t { kCompacting = 1, kExpiring = 2, kFindingOrphans = 3, kDeleting = 4 };

DeletionHorizon FindDeletionHorizon() {
  Pg(StartTransactionCommand);
  const DeletionHorizon horizon = DeletionHorizon::Now();
  Pg(CommitTransactionCommand);
  return horizon;
}

class Maintenance {
 public:
  Maintenance(Oid relid, const MaintenanceMode& mode) : relid_(relid), mode_(mode) {}

  void Run() {
    MaintenanceRecord record;
    if (!Step(kCompacting, [&] { record = FindMaintenance(relid_); })) return;
    std::string seen;
    if (mode_.is_full) Compact(Effort::kFull, seen);
    seen = mode_.is_worker ? record.tidy_location : "";
    const bool is_tidy = Compact(mode_.is_worker ? Effort::kAboveThresholds : Effort::kUntilDone, seen);
    Step(kExpiring, [&] { Expire(seen); });
    const bool is_changed = is_tidy && seen != record.tidy_location;
    if (is_changed) record.tidy_location = seen;

    const int interval_ms = std::min(kOrphanSearchIntervalSeconds, FileRetentionSeconds()) * 1000;
    const bool finds_orphans =
        !mode_.is_worker || ((is_changed || record.swept_at < record.finished_at) &&
                             TimestampDifferenceExceeds(record.swept_at, GetCurrentTimestamp(), interval_ms));
    if (finds_orphans) Step(kFindingOrphans, [&] { QueueOrphanFiles(); });
    DeleteQueuedFiles();

    if (!is_changed && !finds_orphans && deleted_ == 0 && record.error.empty()) return;
    const TimestampTz now = GetCurrentTimestamp();
    record = {record.tidy_location, now, finds_orphans ? now : record.swept_at};
    Step(kDeleting, [&] {
      RecordMaintenance(relid_, record);
      Summarize();
    });
  }

  void RecordFailure(const Error& error) {
    mode_.skips_locked = true;
    Step(kDeleting, [&] {
      MaintenanceRecord record = FindMaintenance(relid_);
      record.failed_at = GetCurrentTimestamp();
      record.error = error.message;
      std::ranges::replace_if(
          record.error, [](char c) { return IS_HIGHBIT_SET(c) != 0; }, '?');  // Its encoding is unknown.
      RecordMaintenance(relid_, record);
    });
  }

  const std::string& name() const { return name_; }

 private:
  LockWaitLimit wait_limit() const {
    if (mode_.is_worker || mode_.skips_locked) return LockWaitLimit::kNoWait;
    return mode_.is_full ? LockWaitLimit::kEndless : LockWaitLimit::kBrief;
  }

  // Runs `work` in its own transaction, with the table locked, so that DDL waits for one step at most. Returns false if
  // it skipped the table: for example one that is gone, or locked when we may not wait.
  bool Step(Phase phase, const std::function<void()>& work) {
    bool is_done = false;
    InOwnTransaction([&] {
      if (wait_limit() != LockWaitLimit::kNoWait || Pg(ConditionalLockRelationOid, relid_, ShareUpdateExclusiveLock))
        is_done = WithTable(phase, work);
    });
    return is_done;
  }

  bool WithTable(Phase phase, const std::function<void()>& work) {
    const OpenRelation table(relid_, ShareUpdateExclusiveLock);
    if (!table || !IsIceberg(table.get())) return false;
    name_ = QualifiedName(table.get());
    layout_ = DeriveLayout(table.get(), RelationGetDescr(table.get()));
    if (!layout_->is_registered() || (mode_.is_worker && !layout_->options.autovacuum)) return false;
    pgstat_progress_start_command(PROGRESS_COMMAND_VACUUM, relid_);
    pgstat_progress_update_param(kPhase, phase);
    ShowProgress({});
    work();
    return true;
  }

  void ShowProgress(const protocol::CompactRequest::Reply& plan) const {
    pgstat_progress_update_param(kFilesTotal, files_read_ + plan.files_left);
    pgstat_progress_update_param(kFilesDone, files_read_);
    pgstat_progress_update_param(kBytesTotal, bytes_read_ + plan.bytes_left);
    pgstat_progress_update_param(kBytesDone, bytes_read_);
  }

  void WarnOfSkipping(const std::string& work, const char* reason) const {
    if (wait_limit() == LockWaitLimit::kNoWait) return;
    Tell(WARNING, {sqlstate::kLockNotAvailable, "skipping " + work + " of " + Quoted(layout_->name), reason,
                   "Run VACUUM again when it has ended."});
  }

  // Compacts in rounds: one transaction plans without the rows lock, and the next rewrites files under it. Returns
  // whether nothing is left to compact. On entry, `seen` is the metadata location of a version known to need no
  // compaction, or empty. On return, it is that of the last version examined.
  bool Compact(Effort effort, std::string& seen) {
    protocol::CompactRequest request{.effort = effort};
    const auto ask = [&](bool plan_only) {
      const MetadataPointer pointer = NewestPointer(relid_);
      seen = request.metadata_location = pointer.metadata_location;
      request.refuses_outside_files = pointer.refuses_outside_files();
      request.schema = layout_->schema();
      request.plan_only = plan_only;
      return AskEngine(request, plan_only ? "" : FileTag());
    };
    // Concurrent inserts could keep this going for ever, so the first round sets a budget of files from what it finds.
    std::optional<int64_t> files_to_go;
    bool is_tidy = false;
    bool goes_on = false;
    do {
      goes_on = false;
      std::optional<protocol::CompactRequest::Reply> plan;
      Step(kCompacting, [&] {
        is_tidy = !seen.empty() && seen == NewestPointer(relid_).metadata_location && !files_to_go;
        if (is_tidy) return;
        auto found = ask(/*plan_only=*/true);
        is_tidy = !found.changes;
        if (MayCarryOut(found) && files_to_go.value_or(1) > 0) plan = std::move(found);
      });
      if (!plan) break;
      InOwnTransaction([&] {
        const bool is_overdue = mode_.is_worker && plan->files_left >= kOverdueFiles;
        const bool is_locked = is_overdue ? QueueForRowsLock(relid_) : LockRowsForMaintenance(relid_, wait_limit());
        if (!is_locked) {
          WarnOfSkipping("compaction", kRowsAreLocked);
          return;
        }
        // If the table's lock is not to be had, release the rows lock. The next round queues for the table's lock.
        goes_on = wait_limit() != LockWaitLimit::kNoWait;
        if (!LockTableAfterRows(relid_, wait_limit())) return;
        WithTable(kCompacting, [&] {
          ShowProgress(*plan);
          request.last_sequence = plan->last_sequence;
          auto step = ask(/*plan_only=*/false);
          files_to_go = files_to_go.value_or(2 * step.files_left + 2) - std::max<int64_t>(step.files, 1);
          goes_on = Commit(std::move(step));
        });
      });
    } while (goes_on);
    return is_tidy;
  }

  // Whether there is work that could be committed now. Tells the user why not.
  bool MayCarryOut(const protocol::CompactRequest::Reply& plan) const {
    if (!plan.waiting_branch.empty() && !mode_.is_worker) {
      Notice("not compacting " + Quoted(layout_->name) + ", since branch " + Quoted(plan.waiting_branch) +
             " could then not be published");
    }
    ShowProgress(plan);
    if (!plan.changes) return false;
    if (LockOutEarlyCommits(relid_, wait_limit())) return true;
    WarnOfSkipping("compaction", kCommitIsOpen);
    return false;
  }

  bool Commit(protocol::CompactRequest::Reply step) {
    if (!step.changes) return false;
    iceberg::FileChanges& changes = *step.changes;
    std::vector<std::string> written;
    std::ranges::transform(changes.added, std::back_inserter(written), &iceberg::DataFile::path);
    DiscardOnAbort(written);
    // Giving up now would waste the files just written, so even the worker waits briefly.
    const LockWaitLimit limit = wait_limit() == LockWaitLimit::kNoWait ? LockWaitLimit::kBrief : wait_limit();
    if (!LockForMaintenanceCommit(relid_, limit)) {
      DiscardFiles(std::move(written));
      WarnOfSkipping("compaction", kCommitIsOpen);
      return false;
    }
    for (const iceberg::DataFile& file : changes.added) bytes_written_ += file.bytes;
    files_written_ += std::ssize(changes.added);
    files_read_ += step.files;
    bytes_read_ += step.bytes;
    delete_files_ += std::ssize(changes.removed) - step.files;
    const MetadataPointer pointer = NewestPointer(relid_);
    const auto version = AskEngine(protocol::CommitRequest{pointer.metadata_location, std::move(changes)}, FileTag());
    DiscardOnAbort(version.new_files);
    // Compaction renumbers rows, so count it as a delete: a REPEATABLE READ transaction with an older snapshot then
    // fails its next UPDATE with 40001.
    MovePointer(relid_, pointer, version, /*removed_rows=*/step.files > 0);
    return true;
  }

  // Expires old snapshots, and queues the files that only they used. Expiry makes no work for compaction, so if
  // `tidy_location` names the version before it, it is moved on to the version after.
  void Expire(std::string& tidy_location) {
    const int64_t age_ms = layout_->options.max_snapshot_age.value_or(MaxSnapshotAgeSeconds()) * 1000;
    auto [plan, freed] =
        AskEngine(protocol::PlanExpiryRequest{NewestPointer(relid_).metadata_location, age_ms, mode_.is_worker}, {});
    if (!plan) return;
    if (!LockForMaintenanceCommit(relid_, wait_limit())) {
      WarnOfSkipping("expiry", kCommitIsOpen);
      return;
    }
    const MetadataPointer pointer = NewestPointer(relid_);
    const auto version = AskEngine(protocol::ExpireRequest{pointer.metadata_location, *plan}, FileTag());
    if (!version) return;
    DiscardOnAbort(version->new_files);
    MovePointer(relid_, pointer, *version, /*removed_rows=*/false);
    if (tidy_location == pointer.metadata_location) tidy_location = version->metadata_location;
    expired_ = std::ssize(plan->snapshots);
    QueueFiles(layout_->definition.uuid, std::move(freed), /*skips_queued=*/false);
  }

  // Queues the files that the table's metadata does not refer to, such as those left by a crash. An open transaction's
  // files look the same, so the engine is told which transactions were running before the pointer was read.
  void QueueOrphanFiles() const {
    Snapshot before = Pg(GetLatestSnapshot);
    const FullTransactionId next = ReadNextFullTransactionId();
    const auto widened = [&](TransactionId id) {
      return U64FromFullTransactionId(FullTransactionIdFromAllowableAt(next, id));
    };
    protocol::FindOrphansRequest request{.next_transaction = widened(before->xmax)};
    for (const TransactionId id : std::span(before->xip, before->xcnt)) request.running.push_back(widened(id));
    request.owner = OwnerId();
    request.metadata_location = NewestPointer(relid_).metadata_location;
    QueueFiles(layout_->definition.uuid, AskEngine(std::move(request), {}), /*skips_queued=*/true);
  }

  void DeleteQueuedFiles() {
    const DeletionHorizon horizon = FindDeletionHorizon();
    bool goes_on = false;
    do {
      goes_on = false;
      Step(kDeleting, [&] {
        const Definition& table = layout_->definition;
        if (table.owner != OwnerId()) {
          WarnOfOtherOwner();
          return;
        }
        std::vector<std::string> paths = TakeDeletableFiles(table.uuid, horizon);
        if (paths.empty()) return;
        deleted_ += std::ssize(paths);
        AskEngine(protocol::DeleteFilesRequest{table.folder, NewestPointer(relid_).metadata_location, std::move(paths)},
                  {});
        goes_on = true;
      });
    } while (goes_on);
  }

  void WarnOfOtherOwner() const {
    if (mode_.is_worker && expired_ == 0) return;
    Tell(WARNING, {sqlstate::kWarning,
                   "not deleting files of " + Quoted(layout_->name) + ", which another database may be using",
                   "This one is a copy, a restored backup or a promoted standby of the one that made the table.",
                   "If that one is gone for good, run SELECT firn.adopt()."});
  }

  void Summarize() const {
    Tell(mode_.is_verbose ? INFO : DEBUG1,
         {sqlstate::kSuccessfulCompletion,
          std::format("Iceberg table {}: rewrote {} data files ({} bytes) into {} ({} bytes), dropped {} delete files, "
                      "expired {} snapshots, deleted {} files",
                      name_, files_read_, bytes_read_, files_written_, bytes_written_, delete_files_, expired_,
                      deleted_)});
  }

  const Oid relid_;
  MaintenanceMode mode_;
  SharedLayout layout_;  // As of the present step.
  std::string name_;
  int64_t files_read_ = 0;
  int64_t bytes_read_ = 0;
  int64_t files_written_ = 0;
  int64_t bytes_written_ = 0;
  int64_t delete_files_ = 0;
  int64_t expired_ = 0;
  int64_t deleted_ = 0;
};

void Purge(const DroppedTable& table, const DeletionHorizon& horizon, const MaintenanceMode& mode) {
  if (!TakeDroppedTable(table.uuid)) return;
  const bool is_ours = table.owner == OwnerId();
  while (true) {
    std::vector<std::string> paths = TakeDeletableFiles(table.uuid, horizon);
    if (paths.empty()) break;
    if (is_ours) AskEngine(protocol::DeleteFilesRequest{table.folder, "", std::move(paths)}, {});
  }
  if (!is_ours) {
    Tell(WARNING, {sqlstate::kWarning, "not deleting the files of a dropped table in " + Quoted(table.folder),
                   "Another database made it, and may be using them.", "Remove the folder by hand once none does."});
    return;
  }
  const int64_t count = AskEngine(protocol::PurgeRequest{table.folder, table.metadata_location, table.owner}, {});
  Tell(mode.is_verbose ? INFO : DEBUG1,
       {sqlstate::kSuccessfulCompletion,
        std::format("deleted {} files of a dropped table in {}", count, Quoted(table.folder))});
}

}  // namespace

void MaintainTable(Oid relid, const MaintenanceMode& mode) {
  Maintenance maintenance(relid, mode);
  const AtExit end(pgstat_progress_end_command);
  try {
    maintenance.Run();
  } catch (...) {
    const Error error = CaughtError();
    if (error.code == sqlstate::kQueryCanceled || IsTransactionState()) throw;
    maintenance.RecordFailure(error);
    const std::string name = maintenance.name().empty() ? std::to_string(relid) : maintenance.name();
    throw Error(error.code, "could not vacuum Iceberg table " + name + ": " + error.message, error.detail, error.hint);
  }
}

void PurgeDroppedTables(const MaintenanceMode& mode) {
  const DeletionHorizon horizon = FindDeletionHorizon();
  std::vector<DroppedTable> tables;
  InOwnTransaction([&] { tables = DeletableDroppedTables(horizon); });
  for (const DroppedTable& table : tables) {
    try {
      InOwnTransaction([&] { Purge(table, horizon, mode); });
    } catch (const Error& error) {
      Tell(WARNING, error);
    }
  }
}

}  // namespace firn
