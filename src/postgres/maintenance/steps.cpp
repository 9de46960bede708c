#include "postgres/maintenance/steps.h"

#include <set>
#include "common/text.h"
#include "postgres/buffer/flush.h"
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
constexpr char kCommitIsOpen[] =
    "A commit or a flush is slow, or an open transaction has changed its history or committed for another engine.";

// Slots of pg_stat_get_progress_info that VACUUM leaves free. The view firn.maintenance_progress reads them.
enum Progress : uint8_t { kPhase = 15, kFilesTotal = 16, kFilesDone = 17, kBytesTotal = 18, kBytesDone = 19 };

// In any database, since the engine serves them all.
uint64_t OldestRunningTransaction() {
  const TransactionId oldest = Pg(GetOldestNonRemovableTransactionId, Relation{});
  return U64FromFullTransactionId(FullTransactionIdFromAllowableAt(ReadNextFullTransactionId(), oldest));
}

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
  in_transaction_([&] { is_done = LockTable() && WithTable(phase, work); });
  return is_done;
}

bool MaintenanceSteps::LockTable() const {
  if (mode_.is_worker) return LockTableAfterAutovacuum(relid_);
  if (mode_.skips_locked) return Pg(ConditionalLockRelationOid, relid_, ShareUpdateExclusiveLock);
  Pg(LockRelationOid, relid_, ShareUpdateExclusiveLock);
  return true;
}

bool MaintenanceSteps::WithTable(MaintenancePhase phase, const std::function<void()>& work) {
  const OpenRelation table(relid_, NoLock);
  if (!table || !IsIceberg(table.get())) return false;
  name_ = QualifiedName(table.get());
  layout_ = DeriveLayout(table.get(), RelationGetDescr(table.get()));
  if (!layout_->is_registered() || layout_->options.is_remote() || (mode_.is_worker && !layout_->options.autovacuum))
    return false;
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
    request.transaction = plan_only ? 0 : U64FromFullTransactionId(Pg(GetTopFullTransactionId));
    request.oldest_transaction = OldestRunningTransaction();
    return AskEngine(request, plan_only ? "" : FileTag());
  };
  // Even the plan waits for another compaction, whose files may have rows that firn.purge is to remove.
  const auto with_table = [&](const std::function<void()>& work) {
    return LockForCompaction(relid_, wait_limit() != LockWaitLimit::kNoWait) && LockTable() &&
           WithTable(MaintenancePhase::kCompacting, work);
  };

  // Concurrent inserts could keep this going for ever, so the first round sets a budget of files from what it finds.
  std::optional<int64_t> files_to_go;
  bool is_tidy = false;
  bool goes_on = false;
  do {
    goes_on = false;
    std::optional<protocol::CompactRequest::Reply> plan;
    const auto make_plan = [&] {
      is_tidy = !seen.empty() && seen == NewestPointer(relid_).metadata_location && !files_to_go;
      if (is_tidy) return;
      auto found = ask(/*plan_only=*/true);
      first_seen_sequence_ = first_seen_sequence_.value_or(found.last_sequence);
      is_tidy = !found.changes;
      if (MayCarryOut(found) && (mode_.must_finish || files_to_go.value_or(1) > 0)) plan = std::move(found);
    };
    in_transaction_([&] { with_table(make_plan); });
    if (!plan) break;

    in_transaction_([&] {
      protocol::CompactRequest::Reply step;
      const auto rewrite = [&] {
        ShowProgress(*plan);
        request.last_sequence = plan->last_sequence;
        step = ask(/*plan_only=*/false);
        files_to_go = files_to_go.value_or(2 * step.files_left + 2) - std::max<int64_t>(step.files, 1);
      };
      if (!with_table(rewrite) || !step.changes) return;
      // The rows lock comes before the table's (docs/locks.md).
      Pg(UnlockRelationOid, relid_, ShareUpdateExclusiveLock);
      goes_on = CommitCompaction(request, step);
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
  // An open transaction may keep the rows lock for long, and the rewrite would be wasted.
  const bool is_overdue = mode_.is_worker && plan.files_left >= kOverdueFiles;
  if (wait_limit() == LockWaitLimit::kNoWait && !is_overdue && !RowsLockIsFree(relid_, !layout_->options.write_buffer))
    return false;
  if (LockOutEarlyCommits(relid_, wait_limit())) return true;
  Skip("compaction", kCommitIsOpen);
  return false;
}

// With a write buffer, row locks follow their rows, so only large statements need to be kept out.
bool MaintenanceSteps::LockForCompactionCommit() {
  if (!LockRowsForMaintenance(relid_, /*all_rows=*/!layout_->options.write_buffer, wait_limit()) ||
      !LockTableAfterRows(relid_)) {
    Skip("compaction", kRowsAreLocked);
    return false;
  }
  // Giving up now would waste the files just written, so even the worker waits briefly.
  const LockWaitLimit limit = wait_limit() == LockWaitLimit::kNoWait ? LockWaitLimit::kBrief : wait_limit();
  if (!HasSameDesign() || LockForMaintenanceCommit(relid_, limit)) return true;
  Skip("compaction", kCommitIsOpen);
  return false;
}

// Whether DDL has left the table alone since the present step's layout was made.
bool MaintenanceSteps::HasSameDesign() const {
  const OpenRelation table(relid_, NoLock);
  if (!table || !IsIceberg(table.get())) return false;
  const auto now = DeriveLayout(table.get(), RelationGetDescr(table.get()));
  return now->definition == layout_->definition && now->options.write_buffer == layout_->options.write_buffer &&
         now->options.design.format_version == layout_->options.design.format_version;
}

bool MaintenanceSteps::CommitCompaction(const protocol::CompactRequest& request,
                                        const protocol::CompactRequest::Reply& step) {
  std::optional<iceberg::FileChanges> changes = step.changes;
  std::vector<std::string> unused = PathsOf(changes->added);
  DiscardOnAbort(unused);
  const AtExit discard([&] { DiscardFiles(std::move(unused)); });
  if (!LockForCompactionCommit()) return false;
  if (!HasSameDesign()) return true;

  const MetadataPointer pointer = NewestPointer(relid_);
  if (pointer.metadata_location != request.metadata_location) {
    changes =
        AskEngine(protocol::CatchUpRequest{request.metadata_location, pointer.metadata_location,
                                           pointer.refuses_outside_files(), request.transaction, *std::move(changes),
                                           /*spares_branches=*/request.effort != Effort::kFull},
                  FileTag());
    if (!changes) return true;
  }
  const std::vector<std::string> written = PathsOf(changes->added);
  const std::set<std::string> used(written.begin(), written.end());
  std::erase_if(unused, [&](const std::string& path) { return used.contains(path); });
  DiscardOnAbort(written);
  Commit(*changes);
  if (layout_->options.write_buffer) FollowCompaction(relid_, changes->removed, NewestPointer(relid_));
  Count(step, *changes);
  return true;
}

void MaintenanceSteps::Count(const protocol::CompactRequest::Reply& step, const iceberg::FileChanges& changes) {
  int64_t files_written = 0;
  int64_t bytes_written = 0;
  for (const iceberg::DataFile& file : changes.added) {
    if (file.content != iceberg::Content::kData) continue;
    ++files_written;
    bytes_written += file.bytes;
  }
  const int64_t delete_files = std::ssize(changes.removed) - std::ssize(changes.expected);
  Log(
      std::format("compacted Iceberg table {}: rewrote {} data files ({} bytes) into {} ({} bytes), dropped {} delete "
                  "files",
                  name_, step.files, step.bytes, files_written, bytes_written, delete_files));
  totals_.files_read += step.files;
  totals_.bytes_read += step.bytes;
  totals_.files_written += files_written;
  totals_.bytes_written += bytes_written;
  totals_.deleted_rows += step.deleted_rows;
  totals_.delete_files += delete_files;
}

bool MaintenanceSteps::LockForCommit(const char* work) {
  if (LockForMaintenanceCommit(relid_, wait_limit())) return true;
  Skip(work, kCommitIsOpen);
  return false;
}

// It does not count as a removal: writers with older snapshots follow the rows to their new files.
void MaintenanceSteps::Commit(iceberg::FileChanges changes) {
  const MetadataPointer pointer = NewestPointer(relid_);
  const auto version = AskEngine(protocol::CommitRequest{pointer.metadata_location, std::move(changes)}, FileTag());
  DiscardOnAbort(version.new_files);
  MovePointer(relid_, pointer, version, /*removed_rows=*/false);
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
    protocol::SweepRequest request{.writers = EndedWritersNow(OwnerId()),
                                   .owns_table = layout_->definition.owner == OwnerId()};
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
        Tell(WARNING, NotOwned(sqlstate::kWarning,
                               "not deleting files of " + TableName(relid_) + ", which another database may be using",
                               table.owner));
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
