#include "postgres/maintenance/steps.h"

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/sql.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

using Effort = protocol::CompactRequest::Effort;

constexpr int64_t kOverdueFiles = 20;

constexpr char kRowsAreLocked[] = "An open transaction has updated, deleted or locked its rows.";
constexpr char kCommitIsOpen[] = "An open transaction has changed its history, or committed for another engine.";

// Slots of pg_stat_get_progress_info that VACUUM leaves free. The view firn.maintenance_progress reads them.
enum Progress : uint8_t { kPhase = 15, kFilesTotal = 16, kFilesDone = 17, kBytesTotal = 18, kBytesDone = 19 };

}  // namespace

protocol::EndedWriters EndedWritersNow(std::string owner) {
  Snapshot now = Pg(GetLatestSnapshot);
  const FullTransactionId next = ReadNextFullTransactionId();
  const auto widened = [&](TransactionId id) {
    return U64FromFullTransactionId(FullTransactionIdFromAllowableAt(next, id));
  };
  protocol::EndedWriters writers{std::move(owner), widened(now->xmax)};
  // A standby keeps all running transactions among the subtransactions, and no snapshot lists its own.
  const auto running = now->takenDuringRecovery ? std::span(now->subxip, now->subxcnt) : std::span(now->xip, now->xcnt);
  for (const TransactionId id : running) writers.running.push_back(widened(id));
  if (const TransactionId own = GetTopTransactionIdIfAny(); TransactionIdIsValid(own))
    writers.running.push_back(widened(own));
  return writers;
}

LockWaitLimit MaintenanceSteps::wait_limit() const {
  if (mode_.is_worker || mode_.skips_locked) return LockWaitLimit::kNoWait;
  return mode_.is_full ? LockWaitLimit::kEndless : LockWaitLimit::kBrief;
}

bool MaintenanceSteps::Step(MaintenancePhase phase, const std::function<void()>& work) {
  bool is_done = false;
  in_transaction_([&] {
    if (wait_limit() != LockWaitLimit::kNoWait || Pg(ConditionalLockRelationOid, relid_, ShareUpdateExclusiveLock))
      is_done = WithTable(phase, work);
  });
  return is_done;
}

bool MaintenanceSteps::WithTable(MaintenancePhase phase, const std::function<void()>& work) {
  const OpenRelation table(relid_, ShareUpdateExclusiveLock);
  if (!table || !IsIceberg(table.get())) return false;
  name_ = QualifiedName(table.get());
  layout_ = DeriveLayout(table.get(), RelationGetDescr(table.get()));
  if (!layout_->is_registered() || (mode_.is_worker && !layout_->options.autovacuum)) return false;
  pgstat_progress_start_command(PROGRESS_COMMAND_VACUUM, relid_);
  pgstat_progress_update_param(kPhase, static_cast<int64_t>(phase));
  ShowProgress({});
  work();
  return true;
}

void MaintenanceSteps::ShowProgress(const protocol::CompactRequest::Reply& plan) const {
  pgstat_progress_update_param(kFilesTotal, totals_.files_read + plan.files_left);
  pgstat_progress_update_param(kFilesDone, totals_.files_read);
  pgstat_progress_update_param(kBytesTotal, totals_.bytes_read + plan.bytes_left);
  pgstat_progress_update_param(kBytesDone, totals_.bytes_read);
}

void MaintenanceSteps::Skip(const std::string& work, const char* reason) const {
  if (mode_.must_finish) throw Error(sqlstate::kLockNotAvailable, "could not lock " + TableName(relid_), reason);
  if (wait_limit() == LockWaitLimit::kNoWait) return;
  Tell(WARNING, {sqlstate::kLockNotAvailable, "skipping " + work + " of " + TableName(relid_), reason,
                 "Run VACUUM again when it has ended."});
}

bool MaintenanceSteps::Compact(Effort effort, std::string& seen) {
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
    Step(MaintenancePhase::kCompacting, [&] {
      is_tidy = !seen.empty() && seen == NewestPointer(relid_).metadata_location && !files_to_go;
      if (is_tidy) return;
      auto found = ask(/*plan_only=*/true);
      first_seen_sequence_ = first_seen_sequence_.value_or(found.last_sequence);
      is_tidy = !found.changes;
      if (MayCarryOut(found) && (mode_.must_finish || files_to_go.value_or(1) > 0)) plan = std::move(found);
    });
    if (!plan) break;
    in_transaction_([&] {
      const bool is_overdue = mode_.is_worker && plan->files_left >= kOverdueFiles;
      const bool is_locked = is_overdue ? QueueForRowsLock(relid_) : LockRowsForMaintenance(relid_, wait_limit());
      if (!is_locked) {
        Skip("compaction", kRowsAreLocked);
        return;
      }
      // If the table's lock is not to be had, release the rows lock. The next round queues for the table's lock.
      goes_on = wait_limit() != LockWaitLimit::kNoWait;
      if (!LockTableAfterRows(relid_, wait_limit())) return;
      WithTable(MaintenancePhase::kCompacting, [&] {
        ShowProgress(*plan);
        request.last_sequence = plan->last_sequence;
        auto step = ask(/*plan_only=*/false);
        files_to_go = files_to_go.value_or(2 * step.files_left + 2) - std::max<int64_t>(step.files, 1);
        goes_on = CommitCompaction(std::move(step));
      });
    });
  } while (goes_on);
  return is_tidy;
}

// Whether there is work that could be committed now. Tells the user why not.
bool MaintenanceSteps::MayCarryOut(const protocol::CompactRequest::Reply& plan) const {
  if (!plan.waiting_branch.empty() && !mode_.is_worker) {
    Notice("not compacting " + TableName(relid_) + ", since branch " + Quoted(plan.waiting_branch) +
           " could then not be published");
  }
  ShowProgress(plan);
  if (!plan.changes) return false;
  if (LockOutEarlyCommits(relid_, wait_limit())) return true;
  Skip("compaction", kCommitIsOpen);
  return false;
}

bool MaintenanceSteps::CommitCompaction(protocol::CompactRequest::Reply step) {
  if (!step.changes) return false;
  iceberg::FileChanges& changes = *step.changes;
  std::vector<std::string> written;
  std::ranges::transform(changes.added, std::back_inserter(written), &iceberg::DataFile::path);
  DiscardOnAbort(written);
  // Giving up now would waste the files just written, so even the worker waits briefly.
  const LockWaitLimit limit = wait_limit() == LockWaitLimit::kNoWait ? LockWaitLimit::kBrief : wait_limit();
  if (!LockForMaintenanceCommit(relid_, limit)) {
    DiscardFiles(std::move(written));
    Skip("compaction", kCommitIsOpen);
    return false;
  }
  int64_t bytes_written = 0;
  for (const iceberg::DataFile& file : changes.added) bytes_written += file.bytes;
  const int64_t delete_files = std::ssize(changes.removed) - step.files;
  Commit(std::move(changes), /*moves_rows=*/step.files > 0);
  Log(
      std::format("compacted Iceberg table {}: rewrote {} data files ({} bytes) into {} ({} bytes), dropped {} delete "
                  "files",
                  name_, step.files, step.bytes, written.size(), bytes_written, delete_files));
  totals_.files_read += step.files;
  totals_.bytes_read += step.bytes;
  totals_.files_written += std::ssize(written);
  totals_.bytes_written += bytes_written;
  totals_.deleted_rows += step.deleted_rows;
  totals_.delete_files += delete_files;
  return true;
}

bool MaintenanceSteps::LockForCommit(const char* work) {
  if (LockForMaintenanceCommit(relid_, wait_limit())) return true;
  Skip(work, kCommitIsOpen);
  return false;
}

// Compaction renumbers rows, so it counts as a delete: a REPEATABLE READ transaction with an older snapshot then fails
// its next UPDATE with 40001.
void MaintenanceSteps::Commit(iceberg::FileChanges changes, bool moves_rows) {
  const MetadataPointer pointer = NewestPointer(relid_);
  const auto version = AskEngine(protocol::CommitRequest{pointer.metadata_location, std::move(changes)}, FileTag());
  DiscardOnAbort(version.new_files);
  MovePointer(relid_, pointer, version, /*removed_rows=*/moves_rows);
}

void MaintenanceSteps::Expire(const iceberg::ExpiryRule& rule, std::string& tidy_location) {
  auto planned = AskEngine(protocol::PlanExpiryRequest{NewestPointer(relid_).metadata_location, rule}, {});
  if (!planned.plan || !LockForCommit("expiry")) return;
  const MetadataPointer pointer = NewestPointer(relid_);
  const auto version = AskEngine(protocol::ExpireRequest{pointer.metadata_location, *planned.plan}, FileTag());
  if (!version) return;
  DiscardOnAbort(version->new_files);
  MovePointer(relid_, pointer, *version, /*removed_rows=*/false);
  if (tidy_location == pointer.metadata_location) tidy_location = version->metadata_location;
  totals_.expired_snapshots += std::ssize(planned.plan->snapshots);
  totals_.freed_outside = std::move(planned.freed_outside);
  QueueFiles(layout_->definition.uuid, std::move(planned.freed), /*skips_queued=*/false);
}

void MaintenanceSteps::QueueOrphanFiles() {
  Step(MaintenancePhase::kFindingOrphans, [&] {
    protocol::SweepRequest request{.writers = EndedWritersNow(OwnerId())};
    request.metadata_location = NewestPointer(relid_).metadata_location;
    QueueFiles(layout_->definition.uuid, AskEngine(std::move(request), {}), /*skips_queued=*/true);
  });
}

void MaintenanceSteps::DeleteQueuedFiles(const DeletionHorizon& horizon) {
  bool goes_on = false;
  do {
    goes_on = false;
    Step(MaintenancePhase::kDeleting, [&] {
      const Definition& table = layout_->definition;
      if (table.owner != OwnerId()) {
        if (mode_.is_worker && totals_.expired_snapshots == 0) return;
        Tell(WARNING, {sqlstate::kWarning,
                       "not deleting files of " + TableName(relid_) + ", which another database may be using",
                       kNotOwnedDetail, kNotOwnedHint});
        return;
      }
      std::vector<std::string> paths = TakeDeletableFiles(table.uuid, horizon);
      if (paths.empty()) return;
      totals_.deleted_files += AskEngine(
          protocol::DeleteFilesRequest{table.folder, NewestPointer(relid_).metadata_location, std::move(paths)}, {});
      goes_on = true;
    });
  } while (goes_on);
}

}  // namespace firn
