#include "postgres/maintenance/purge.h"

#include "common/text.h"
#include "common/url.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/maintenance/flush_worker.h"
#include "postgres/maintenance/steps.h"
#include "postgres/pg/sql.h"
#include "postgres/table/refs.h"

namespace firn {
namespace {

constexpr int kReadersWaitMs = 5000;
constexpr long kReadersPollMs = 10;
constexpr int kEraseAttempts = 20;
// The one column of a query on PostgreSQL's views, which the caller's search path cannot redirect.
std::vector<std::string> Describe(const std::string& sql) {
  std::vector<std::string> descriptions;
  InNextTransaction([&] {
    const int settings = Pg(NewGUCNestLevel);
    Pg(set_config_option, "search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
       false);
    for (const auto& row : QueryRows(sql)) descriptions.push_back(row.at(0));
    Pg(AtEOXact_GUC, true, settings);
  });
  return descriptions;
}

// What holds a snapshot or a transaction from before transaction `since`. Another database's transactions come last:
// they count only in that every snapshot of this one goes back to them.
std::vector<std::string> OpenSnapshotsBefore(TransactionId since) {
  constexpr char kHolders[] = R"(
      SELECT format(CASE WHEN datname IS NULL THEN 'the standby of process %s' ELSE 'process %s' END, pid),
             greatest(age(backend_xmin), age(backend_xid)), true
      FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND coalesce(datname = current_database(), true)
      UNION ALL
      SELECT format('process %s of another database', pid), age(backend_xid), false
      FROM pg_stat_activity WHERE datname <> current_database()
      UNION ALL
      SELECT format('prepared transaction "%s"', gid), age(transaction), database = current_database()
      FROM pg_prepared_xacts
      UNION ALL
      SELECT format('replication slot "%s"', slot_name), age(xmin), true FROM pg_replication_slots)";
  return Describe(std::format(
      "SELECT what FROM ({}) holders (what, age, is_here) WHERE age > age('{}'::xid) ORDER BY is_here DESC, age DESC",
      kHolders, since));
}

// Who holds one of our locks on the table (catalog/locks.h).
std::vector<std::string> LockHolders(Oid relid) {
  return Describe(std::format(R"(
      SELECT DISTINCT format('process %s', pid) FROM pg_locks
      WHERE locktype = 'object' AND database = {} AND classid = {} AND objid = {} AND granted)",
                              MyDatabaseId, RelationRelationId, relid));
}

class Purge {
 public:
  explicit Purge(Oid relid) : relid_(relid), steps_(relid, {.must_finish = true}, InNextTransaction) {}

  void Run() {
    CheckNotRemote(relid_, "purge");
    const AtExit end(pgstat_progress_end_command);
    if (!steps_.Step(MaintenancePhase::kCompacting, [&] { CheckMayStart(); })) return;
    try {
      FlushBuffer();
      RemoveFromHistory();
    } catch (const Error& error) {
      if (error.code != sqlstate::kLockNotAvailable) throw;
      StopFor(LockHolders(relid_), error.detail);
    }
    // An open transaction's files become orphans only when it ends, and then they too must be past every snapshot.
    WaitForOlderSnapshots();
    EraseBuffer();
    steps_.QueueOrphanFiles();
    steps_.DeleteQueuedFiles(WaitForOlderSnapshots());
    steps_.Step(MaintenancePhase::kDeleting, [&] {
      const MetadataPointer pointer = NewestPointer(relid_);
      AskEngine(protocol::EvictRequest{pointer.metadata_location, !pointer.refuses_outside_files()}, {});
      Report();
    });
  }

 private:
  Error CannotPurge(const char* code, std::string detail, std::string hint) const {
    return {code, "cannot purge Iceberg table " + TableName(relid_), std::move(detail), std::move(hint)};
  }

  void CheckMayStart() const {
    if (const std::string& owner = steps_.layout().definition.owner; owner != OwnerId()) {
      const Error reason = NotOwned(sqlstate::kNotInPrerequisiteState, "", owner);
      throw CannotPurge(sqlstate::kNotInPrerequisiteState, "Another database may be using its files. " + reason.detail,
                        reason.hint);
    }
    CheckNoRefs();
  }

  void CheckNoRefs() const {
    std::vector<std::string> refs;
    for (const TableRef& ref : RefsOf(NewestPointer(relid_).metadata_location)) refs.push_back(ref.Description());
    if (refs.empty()) return;
    throw CannotPurge(sqlstate::kNotInPrerequisiteState, "Earlier snapshots are kept by " + SomeOf(refs) + ".",
                      "Drop them with firn.drop_tag and firn.drop_branch.");
  }

  // Until then, the files have the rows that the buffer has deleted as live ones.
  void FlushBuffer() const {
    InNextTransaction([&] {
      Pg(LockRelationOid, relid_, AccessShareLock);
      if (TryToFlush(relid_) != FlushAttempt::kDone)
        throw Error(sqlstate::kLockNotAvailable, "could not lock " + TableName(relid_),
                    "Its write buffer cannot be flushed.");
    });
  }

  void EraseBuffer() {
    steps_.Step(MaintenancePhase::kDeleting, [&] {
      const OpenRelation table(relid_, NoLock);
      for (int attempt = 0; HasHeap(table.get()) && !EraseDeadTuples(table.get()); ++attempt) {
        if (attempt == kEraseAttempts) StopFor({}, "Other transactions keep its write buffer from being cleaned.");
        Sleep(kReadersPollMs, WaitEvent::kPurgeDelay);
      }
    });
  }

  void RemoveFromHistory() {
    std::string seen;
    steps_.Compact(protocol::CompactRequest::Effort::kPurge, seen);
    int64_t clean_sequence = 0;
    steps_.Step(MaintenancePhase::kCompacting, [&] { clean_sequence = CommitCleanSnapshot(); });
    steps_.Step(MaintenancePhase::kExpiring, [&] {
      steps_.Expire({.keeps_only_refs = true}, seen);
      WarnOfOutsideFiles();  // Now: a second call could not name them.
    });
    // Others may change the history between our transactions, as by a new tag or a rollback.
    steps_.Step(MaintenancePhase::kExpiring, [&] {
      CheckNoRefs();
      if (FirstSequence(NewestPointer(relid_).metadata_location).value_or(INT64_MAX) < clean_sequence) StopForChange();
    });
  }

  // Commits a snapshot that leads to nothing of the deleted rows, and returns a sequence number above all earlier ones.
  int64_t CommitCleanSnapshot() {
    steps_.LockForCommit("purge");
    CheckNoRefs();
    const MetadataPointer pointer = NewestPointer(relid_);
    if (!FirstSequence(pointer.metadata_location)) return 0;
    protocol::CompactRequest request{
        pointer.metadata_location,    steps_.layout().schema(),       protocol::CompactRequest::Effort::kPurge,
        steps_.first_seen_sequence(),
        /*plan_only=*/true,           pointer.refuses_outside_files()};
    if (AskEngine(request, {}).changes) StopForChange();
    steps_.Commit({.is_compaction = true, .forgets_removed_files = true});
    return LastSequence(NewestPointer(relid_).metadata_location).value();
  }

  [[noreturn]] void StopForChange() const {
    throw CannotPurge(sqlstate::kSerializationFailure, "Another transaction has changed its history meanwhile.",
                      "Call firn.purge again.");
  }

  // Between steps this backend has no snapshot of its own, which would hold the horizon back.
  DeletionHorizon WaitForOlderSnapshots() const {
    // The horizon is never past the last transaction to end, so this one makes room for it.
    TransactionId since = InvalidTransactionId;
    InNextTransaction([&] { since = Pg(GetTopTransactionId); });
    const TimestampTz start = GetCurrentTimestamp();
    while (true) {
      const TransactionId oldest_xmin = DeletionHorizon::Now().oldest_xmin;
      if (!TransactionIdPrecedes(oldest_xmin, since)) return {oldest_xmin, DT_NOEND};
      if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), kReadersWaitMs))
        StopFor(OpenSnapshotsBefore(since), "Its old files are not deleted yet, since an older snapshot is open.");
      Sleep(kReadersPollMs, WaitEvent::kPurgeDelay);
    }
  }

  [[noreturn]] void StopFor(const std::vector<std::string>& holders, const std::string& cause) const {
    throw CannotPurge(sqlstate::kObjectInUse, holders.empty() ? cause : cause + " That is " + SomeOf(holders) + ".",
                      "Call firn.purge again when it has ended.");
  }

  void Report() const {
    const MaintenanceTotals& done = steps_.totals();
    const std::string summary = std::format(
        "purged Iceberg table {}: rewrote {} data files without their {} deleted rows, expired {} snapshots, "
        "deleted {} files",
        steps_.qualified_name(), done.files_read, done.deleted_rows, done.expired_snapshots, done.deleted_files);
    Notice(summary);
    Log(summary);

    WarnOfStrays();
    WarnOfEarlierFolders();
  }

  void WarnOfStrays() const {
    protocol::StorageRequest request{.writers = EndedWritersNow(OwnerId())};
    request.metadata_location = NewestPointer(relid_).metadata_location;
    auto strays = AskEngine(std::move(request), {}).strays;
    TakeOutQueued(steps_.layout().definition.uuid, strays);
    if (strays.empty()) return;
    const auto paths = std::views::keys(strays);
    Tell(WARNING,
         {sqlstate::kWarning,
          std::format("the folder of {} has {} files that are not the table's", TableName(relid_), strays.size()),
          "Another engine or a copy of this database wrote " + SomeOf({paths.begin(), paths.end()}) + ".",
          "They may hold deleted rows. Delete them yourself, unless their writer still needs them."});
  }

  void WarnOfOutsideFiles() const {
    if (NewestPointer(relid_).refuses_outside_files()) return;
    const std::vector<std::string>& freed = steps_.totals().freed_outside;
    Tell(WARNING,
         {sqlstate::kWarning, "files that were added to " + TableName(relid_) + " from elsewhere are not deleted",
          freed.empty() ? "" : "The table has just given up " + SomeOf(freed) + ".",
          "Those that firn.files no longer lists may hold deleted rows. Delete them yourself."});
  }

  // A table gets a new folder when it is made again, comes back from heap, or is adopted as a copy. The old one counts
  // as a dropped table's, and differs in its name only by the uuid.
  void WarnOfEarlierFolders() const {
    const auto without_uuid = [](const std::string& folder, const std::string& uuid) {
      return FileNameOf(folder).substr(0, FileNameOf(folder).size() - uuid.size());
    };
    const Definition& table = steps_.layout().definition;
    std::vector<std::string> folders;
    for (const DroppedTable& dropped : AllDroppedTables()) {
      if (without_uuid(dropped.folder, dropped.uuid) == without_uuid(table.folder, table.uuid))
        folders.push_back(dropped.folder);
    }
    if (folders.empty()) return;
    Tell(WARNING, {sqlstate::kWarning, "an earlier table of the name " + TableName(relid_) + " still has files",
                   "They are in " + SomeOf(folders) + ".", "SET firn.file_retention = 0, and run VACUUM."});
  }

  const Oid relid_;
  MaintenanceSteps steps_;
};

}  // namespace

void PurgeTable(Oid relid) { Purge(relid).Run(); }

}  // namespace firn
