#include "postgres/tiering/restore_table.h"

#include "postgres/buffer/flush_request.h"
#include "postgres/buffer/moved_in.h"
#include "postgres/buffer/moved_rows.h"
#include "postgres/catalog/locks.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/table/as_owner.h"
#include "postgres/tiering/giving_way.h"
#include "postgres/tiering/in_place.h"
#include "postgres/tiering/visibility_map.h"
#include "postgres/transaction/row_fetch.h"
#include "postgres/transaction/row_trail.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// Whoever wants one of a step's rows waits for its end.
constexpr int kRowsPerStep = 20'000;
constexpr size_t kBytesPerStep = 32 << 20;
constexpr int kLongestStepMs = 400;
constexpr long kPauseMs = 100;
constexpr int kPausesBeforeNotice = 50;

std::vector<protocol::Batch> FirstArchivedRows(Relation table, const TableLayout& layout, Snapshot snapshot) {
  protocol::QueryRequest request =
      FullRowQuery(layout, ViewOf(table, layout, snapshot, /*numbered=*/true), /*numbered=*/true);
  request.sql += std::format(" LIMIT {}", kRowsPerStep);
  const auto call = StartQuery(std::move(request));
  std::vector<protocol::Batch> batches;
  size_t bytes = 0;
  for (protocol::Batch batch; bytes < kBytesPerStep && call->ReceiveBatch(batch);) {
    bytes += batch.ByteSize();
    batches.push_back(std::move(batch));
  }
  return batches;
}

class RestoreStep {
 public:
  RestoreStep(Relation table, Snapshot snapshot)
      : table_(table),
        layout_(LayoutOf(table)),
        snapshot_(snapshot),
        marks_(layout_->relid, RowExclusiveLock),
        moved_(marks_),
        heap_(table),
        slot_(Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopy, RelationGetDescr(table)), &TTSOpsVirtual)) {}

  // Returns how many it has moved.
  int64_t Run(const std::vector<protocol::Batch>& batches) {
    const TimestampTz start = GetCurrentTimestamp();
    int64_t rows = 0;
    for (const protocol::Batch& batch : batches) {
      RememberRows(layout_, batch.Slice(0, batch.rows));  // The anchors of a published table need them.
      for (size_t i = 0; i < batch.rows && !TimestampDifferenceExceeds(start, GetCurrentTimestamp(), kLongestStepMs);
           ++i)
        rows += TryToMove({&batch, i}) ? 1 : 0;
    }
    moved_.Finish(command_);
    return rows;
  }

 private:
  // False for a row that somebody has locked or changed.
  bool TryToMove(const FullRow& row) {
    CheckForInterrupts();
    MemoryContextReset(scratch_.get());
    const InContext scope(scratch_.get());
    row.Store(*layout_, slot_);
    RowTrail trail(table_, *layout_, slot_->tts_tid, snapshot_);
    HeapRow anchor;
    const auto remove = [&](ItemPointer tuple) {
      anchor = Inspect(table_, *tuple, SnapshotAny).value().row;
      return TryToDelete(table_, anchor, command_, /*wait=*/false) ? TM_Ok : TM_BeingModified;
    };
    TM_FailureData failure;
    if (trail.Follow(remove, &failure) != TM_Ok) return false;
    trail.NoteRemoval(command_);
    moved_.Note(anchor, PlaceInHeap(heap_.Insert(Pg(ExecCopySlotHeapTuple, slot_), command_)), command_);
    return true;
  }

  Relation table_;
  const SharedLayout layout_;
  Snapshot snapshot_;
  RowMarks marks_;
  MovedRows moved_;
  MovedIn heap_;
  TupleTableSlot* slot_;
  const CommandId command_ = Pg(GetCurrentCommandId, true);
  const OwnedContext scratch_;
};

void WithTable(Oid relid, const std::function<void(Relation)>& work, LOCKMODE lock = RowExclusiveLock) {
  InNextTransaction([&] {
    const OpenRelation table(relid, lock);
    if (!table || !IsTiered(table.get()))
      throw Error(sqlstate::kNotInPrerequisiteState, "the table is no longer tiered in place",
                  "Another connection has dropped or restored it.");
    work(table.get());
  });
}

// Returns the version in which no row was left.
std::string MoveAllRows(Oid relid, int64_t& rows) {
  std::string emptied;
  while (emptied.empty()) {
    InNextTransaction([&] { RequestFlush(relid); });
    const int64_t before = rows;
    WithTable(relid, [&](Relation table) {
      LockSomeRows(relid, /*wait=*/true);
      const LatestSnapshot now;
      const auto batches = FirstArchivedRows(table, *LayoutOf(table), now.get());
      if (batches.empty()) emptied = FindPointer(relid, now.get()).value().metadata_location;
      LockPlaces(relid);
      AsOwner(relid, [&] { rows += RestoreStep(table, now.get()).Run(batches); });
    });
    if (rows == before && emptied.empty()) Sleep(kPauseMs, WaitEvent::kArchiveDelay);
  }
  return emptied;
}

void WaitForAllSnapshots() {
  InNextTransaction(
      [] { Pg(WaitForOlderSnapshots, XidFromFullTransactionId(ReadNextFullTransactionId()) - 1, false); });
}

// Heap would take an anchor for a row. Returns whether none is left.
bool RemoveAnchors(Relation table) {
  bool are_gone = true;
  ScanHeap(table, LatestSnapshot().get(), HeapScan::kTuples, [&](HeapTuple tuple) {
    if (IsAnchor(*tuple))
      are_gone &= TryToDelete(table, HeapRow::Of(*tuple), Pg(GetCurrentCommandId, true), /*wait=*/false);
    return true;
  });
  return are_gone;
}

bool HasDeadAnchors(Relation table) {
  bool found = false;
  ScanHeap(table, SnapshotAny, HeapScan::kTuples, [&](HeapTuple tuple) { return !(found = IsAnchor(*tuple)); });
  return found;
}

// A standby's snapshots are not among those that a backend can wait for. But VACUUM spares what they see, or else has
// their queries cancelled. So once it has removed the anchors, no snapshot is left that could take one for a row.
void VacuumAnchors(Oid relid) {
  const TransactionId deleted = XidFromFullTransactionId(ReadNextFullTransactionId());
  bool are_gone = false;
  const auto vacuum = [&](Relation table) {
    if (TransactionIdPrecedes(Pg(GetOldestNonRemovableTransactionId, table), deleted)) return;
    MarkPagesVisible(table);
    are_gone = !HasDeadAnchors(table);
  };
  for (int pauses = 1;; ++pauses) {
    try {
      WithTable(relid, vacuum, ShareUpdateExclusiveLock);
    } catch (const StartAgain&) {
      are_gone = false;
    }
    if (are_gone) return;
    if (pauses == kPausesBeforeNotice)
      Notice("all rows are back, and the restore waits for older snapshots to end",
             "Their xmin is in pg_stat_activity, pg_prepared_xacts, pg_stat_replication or pg_replication_slots.");
    Sleep(kPauseMs, WaitEvent::kArchiveDelay);
  }
}

}  // namespace

int64_t RestoreTable(Oid relid) {
  int64_t rows = 0;
  for (bool is_heap = false; !is_heap;) {
    const std::string emptied = MoveAllRows(relid, rows);
    // An older snapshot would miss the rows in a heap table, or see anchors there.
    WaitForAllSnapshots();
    bool is_clean = false;
    WithTable(relid, [&](Relation table) { is_clean = RemoveAnchors(table); });
    if (!is_clean) continue;
    VacuumAnchors(relid);
    InNextTransaction([&] {
      LockWithoutHoldingUp(relid, [] {});
      // A step of the policy may have been under way when that was removed.
      is_heap = !IsTiered(relid) || NewestPointer(relid).metadata_location == emptied;
      if (is_heap && IsTiered(relid)) TurnIntoHeap(relid);
    });
  }
  return rows;
}

}  // namespace firn
