#include "postgres/maintenance/table_maintenance.h"

#include "common/text.h"
#include "common/url.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/maintenance/steps.h"
#include "postgres/pg/message_encoding.h"
#include "postgres/settings/settings.h"

namespace firn {
namespace {

constexpr int kOrphanSearchIntervalSeconds = 3600;
// Of one dropped table, in one visit. The worker serves no live table meanwhile.
constexpr int64_t kWorkerDeletesAtMost = 1000;

DeletionHorizon FindDeletionHorizon() {
  Pg(StartTransactionCommand);
  const DeletionHorizon horizon = DeletionHorizon::Now();
  Pg(CommitTransactionCommand);
  return horizon;
}

void Summarize(const MaintenanceSteps& steps, const MaintenanceMode& mode) {
  const MaintenanceTotals& done = steps.totals();
  Tell(mode.is_verbose ? INFO : DEBUG1,
       {sqlstate::kSuccessfulCompletion,
        std::format("Iceberg table {}: rewrote {} data files ({} bytes) into {} ({} bytes), dropped {} delete files, "
                    "expired {} snapshots, deleted {} files",
                    steps.qualified_name(), done.files_read, done.bytes_read, done.files_written, done.bytes_written,
                    done.delete_files, done.expired_snapshots, done.deleted_files)});
}

void Maintain(Oid relid, const MaintenanceMode& mode, MaintenanceSteps& steps) {
  using enum protocol::CompactRequest::Effort;
  MaintenanceRecord record;
  if (!steps.Step(MaintenancePhase::kCompacting, [&] { record = FindMaintenance(relid); })) return;
  std::string seen;
  if (mode.is_full) steps.Compact(kFull, seen);
  seen = mode.is_worker ? record.tidy_location : "";
  const bool is_tidy = steps.Compact(mode.is_worker ? kAboveThresholds : kUntilDone, seen);
  steps.Step(MaintenancePhase::kExpiring, [&] {
    const int64_t age_ms = steps.layout().options.max_snapshot_age.value_or(MaxSnapshotAgeSeconds()) * 1000;
    steps.Expire({.max_age_ms = age_ms, .ages_from_replacement = mode.is_worker}, seen);
  });
  const bool is_changed = is_tidy && seen != record.tidy_location;
  if (is_changed) record.tidy_location = seen;

  // A table under steady writes is never found tidy, but it has been compacted or has lost snapshots.
  const bool is_busy = is_changed || steps.totals().files_read > 0 || steps.totals().expired_snapshots > 0;
  const int interval_ms = std::min(kOrphanSearchIntervalSeconds, FileRetentionSeconds()) * 1000;
  const bool finds_orphans =
      !mode.is_worker || ((is_busy || record.swept_at < record.finished_at) &&
                          TimestampDifferenceExceeds(record.swept_at, GetCurrentTimestamp(), interval_ms));
  if (finds_orphans) steps.QueueOrphanFiles();
  steps.DeleteQueuedFiles(FindDeletionHorizon());

  if (!is_busy && !finds_orphans && steps.totals().deleted_files == 0 && record.error.empty()) return;
  const TimestampTz now = GetCurrentTimestamp();
  record = {record.tidy_location, now, finds_orphans ? now : record.swept_at};
  steps.Step(MaintenancePhase::kDeleting, [&] {
    RecordMaintenance(relid, record);
    Summarize(steps, mode);
  });
}

void RecordFailure(Oid relid, MaintenanceMode mode, const Error& error) {
  mode.skips_locked = true;
  MaintenanceSteps(relid, mode, InOwnTransaction).Step(MaintenancePhase::kDeleting, [&] {
    MaintenanceRecord record = FindMaintenance(relid);
    record.failed_at = GetCurrentTimestamp();
    record.error = Storable(error.message);
    RecordMaintenance(relid, record);
  });
}

void DeleteDroppedTable(const DroppedTable& table, const DeletionHorizon& horizon, const MaintenanceMode& mode) {
  if (!LockDroppedTable(table.uuid)) return;
  const bool is_ours = table.owner == OwnerId();
  while (true) {
    std::vector<std::string> paths = TakeDeletableFiles(table.uuid, horizon);
    if (paths.empty()) break;
    // The files that this database wrote are found again by their names, below.
    std::erase_if(paths,
                  [&](const std::string& path) { return FileNameOf(path).find(table.owner) != std::string::npos; });
    if (is_ours && !paths.empty()) AskEngine(protocol::DeleteFilesRequest{table.folder, "", std::move(paths)}, {});
  }
  if (!is_ours) {
    ForgetDroppedTable(table.uuid);
    if (table.owner == kNoOwner) return;
    Tell(WARNING, {sqlstate::kWarning, "not deleting the files of a dropped table in " + Quoted(table.folder),
                   "Another database made it, and may be using them.",
                   "Once none does, firn.delete_abandoned_tables can delete them."});
    return;
  }
  const auto most_files = mode.is_worker ? std::optional(kWorkerDeletesAtMost) : std::nullopt;
  const auto result =
      AskEngine(protocol::DeleteTableRequest{table.folder, table.metadata_location, table.owner, most_files}, {});
  if (result.is_done) ForgetDroppedTable(table.uuid);
  Tell(mode.is_verbose ? INFO : DEBUG1,
       {sqlstate::kSuccessfulCompletion,
        std::format("deleted {} files of a dropped table in {}", result.deleted, Quoted(table.folder))});
}

}  // namespace

void MaintainTable(Oid relid, const MaintenanceMode& mode) {
  MaintenanceSteps steps(relid, mode, InOwnTransaction);
  const AtExit end(pgstat_progress_end_command);
  try {
    Maintain(relid, mode, steps);
  } catch (...) {
    const Error error = CaughtError();
    if (error.code == sqlstate::kQueryCanceled || IsTransactionState()) throw;
    RecordFailure(relid, mode, error);
    const std::string name = steps.qualified_name().empty() ? std::to_string(relid) : steps.qualified_name();
    throw Error(error.code, "could not vacuum Iceberg table " + name + ": " + error.message, error.detail, error.hint);
  }
}

void DeleteDroppedTables(const MaintenanceMode& mode) {
  const DeletionHorizon horizon = FindDeletionHorizon();
  std::vector<DroppedTable> tables;
  InOwnTransaction([&] { tables = DeletableDroppedTables(horizon); });
  for (const DroppedTable& table : tables) {
    try {
      InOwnTransaction([&] { DeleteDroppedTable(table, horizon, mode); });
    } catch (const Error& error) {
      Tell(WARNING, error);
    }
  }
}

}  // namespace firn
