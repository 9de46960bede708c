#include "postgres/transaction/large_statements.h"

#include <algorithm>

#include "postgres/catalog/locks.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/transaction/row_places.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

constexpr int kLongestWaitMs = 200;

bool IsWaitedFor(TransactionId transaction) {
  LOCKTAG tag;
  SET_LOCKTAG_TRANSACTION(tag, transaction);
  return TransactionIdIsValid(transaction) && Pg(LockHasWaiters, &tag, ExclusiveLock, false);
}

// Null while the statement is small.
AllRowsLock* LockOfLargeStatement(const TableLayout& layout, CommandId command, Snapshot snapshot, int64_t rows) {
  BufferUse& use = UseBuffer(layout);
  if (!use.Count(command, rows, 0)) return nullptr;
  if (use.all_rows) return &*use.all_rows;
  // Another try comes after as many rows again.
  if (LocksOnlySingleRows(command) || AlwaysUsesBuffer(OpenRelation(layout.relid, NoLock).get(), layout) ||
      !TryToLockAllRows(layout.relid)) {
    use.RestartCount();
    return nullptr;
  }
  const MetadataPointer newest = NewestPointer(layout.relid);
  if (newest.removals != FindPointer(layout.relid, snapshot).value_or(MetadataPointer{}).removals) {
    use.RestartCount();
    return nullptr;
  }
  AllRowsLock lock{newest.metadata_location};
  const RowMarks marks(layout.relid, AccessShareLock);
  for (const RowMark::Kind kind : {RowMark::Kind::kAnchor, RowMark::Kind::kForward, RowMark::Kind::kCopy}) {
    for (const RowMark& mark : marks.All(kind, snapshot)) lock.marked.insert(mark.place);
  }
  return &use.all_rows.emplace(std::move(lock));
}

bool CoversFileOf(const TableLayout& layout, AllRowsLock& lock, uint64_t row) {
  if (lock.covered.Contains(row)) return true;
  const protocol::NumberFilesRequest::File file = FileOfRow(layout, row);
  const auto marked = lock.marked.lower_bound({file.id, 0});
  if ((marked != lock.marked.end() && marked->file == file.id) ||
      !VersionHasFile(layout.relid, lock.metadata_location, file.id))
    return false;
  lock.covered = {file.first_row, file.first_row + file.rows};
  return true;
}

}  // namespace

// Under steady small writes the lock is never free, so this queues for it. That must not make anybody the victim of a
// deadlock: it ends before the deadlock check of any who start to wait for our rows, and is left out if some already
// do.
bool TryToLock(const std::function<bool(bool)>& lock) {
  if (lock(/*wait=*/false)) return true;
  if (IsWaitedFor(GetTopTransactionIdIfAny()) || IsWaitedFor(GetCurrentTransactionIdIfAny())) return false;
  try {
    return LockWithin(std::clamp(DeadlockTimeout / 4, 1, kLongestWaitMs), [&] { lock(/*wait=*/true); });
  } catch (const PostgresError& error) {
    // PostgreSQL reports at once that another large statement is waiting for our share of the same lock.
    if (error.data->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED) throw;
    return false;
  }
}

bool TryToLockAllRows(Oid relid) {
  return TryToLock([&](bool wait) { return LockRows(relid, /*exclusive=*/true, wait); });
}

bool CoversRow(const TableLayout& layout, uint64_t row, CommandId command, Snapshot snapshot, int64_t rows) {
  AllRowsLock* lock = LockOfLargeStatement(layout, command, snapshot, rows);
  if (lock == nullptr) return false;
  if (CoversFileOf(layout, *lock, row)) return true;
  const Place place = PlaceOfRow(layout, row);
  return !lock->marked.contains(place) && VersionHasFile(layout.relid, lock->metadata_location, place.file);
}

bool CoversFiles(const TableLayout& layout, const protocol::ScanReport& report, CommandId command, Snapshot snapshot) {
  if (report.whole_file_rows <= kLargeStatementRows) return false;
  AllRowsLock* lock = LockOfLargeStatement(layout, command, snapshot, report.whole_file_rows);
  return lock != nullptr && std::ranges::all_of(report.whole_files, [&](const RowRange& rows) {
           return rows.size() == 0 || rows.first >= protocol::kFirstOwnRow || CoversFileOf(layout, *lock, rows.first);
         });
}

void ExpectLargeStatement(const TableLayout& layout, CommandId command) {
  UseBuffer(layout).Count(command, kLargeStatementRows, 0);
}

}  // namespace firn
