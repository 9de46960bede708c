#include "postgres/access/buffered_rows.h"

#include "postgres/access/wrapped_index.h"

#include "postgres/buffer/buffered_values.h"
#include "postgres/catalog/locks.h"
#include "postgres/keys/index_key.h"
#include "postgres/keys/key_changes.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/table/row_codec.h"
#include "postgres/table/statement_context.h"

#include "postgres/buffer/moved_rows.h"
#include "postgres/transaction/large_statements.h"
#include "postgres/transaction/row_fetch.h"
#include "postgres/transaction/row_places.h"
#include "postgres/transaction/row_trail.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// A subscription's worker passes none of its own.
Snapshot ReadUnder(const RowAccess& row) {
  return row.snapshot != nullptr && IsMVCCSnapshot(row.snapshot) ? row.snapshot : GetActiveSnapshot();
}

RowTrail TrailOf(const TableLayout& layout, const RowAccess& row) {
  CheckMayChangeRows(layout);
  if (!HoldsSomeRowsLock(layout.relid)) LockSomeRows(layout.relid, /*wait=*/true);
  UseBuffer(layout);
  return {row.table, layout, *row.tid, ReadUnder(row)};
}

TM_Result LockTuple(const RowAccess& row, ItemPointer tuple, LockTupleMode mode, LockWaitPolicy wait_policy,
                    uint8 flags) {
  TupleTableSlot* locked = Pg(MakeSingleTupleTableSlot, RelationGetDescr(row.table), &TTSOpsBufferHeapTuple);
  const TM_Result result = AsHeap(Heap().tuple_lock, row.table, tuple, row.snapshot, locked, row.command, mode,
                                  wait_policy, flags, row.failure);
  Pg(ExecDropSingleTupleTableSlot, locked);
  return result;
}

// To heap, a flush that is removing a tuple is a writer like any other. But it must not fail a statement that has
// NOWAIT or a lock_timeout, nor make one skip the row. So those first only try the lock, and if it is taken, let any
// flush end.
void WaitForFlush(const RowAccess& row) {
  const BriefPlacesLock passed(RelationGetRelid(row.table), /*exclusive=*/false);
}

void KeepFlushFromTimingOut(const RowAccess& row, ItemPointer tuple) {
  if (LockTimeout > 0 && LockTuple(row, tuple, LockTupleNoKeyExclusive, LockWaitSkip, 0) == TM_WouldBlock)
    WaitForFlush(row);
}

bool IsOwnRowInFile(const TableLayout& layout, const ItemPointerData& tid) {
  return !IsBufferedRow(layout, tid) && ToRowNumber(tid).value() >= protocol::kFirstOwnRow;
}

bool PrefersFiles(Relation table, CommandId command) {
  const Oid relid = RelationGetRelid(table);
  if (IsInParallelMode() || (CurrentCreation() != nullptr && CurrentCreation()->table_to_fill == relid)) return true;
  // A transaction that writes files anyway gains nothing by the buffer, but for the check of a key.
  return HasKey(table) ? WillCheckKeys(relid, command) && MayLeaveKeysUnchecked(table, command)
                       : HasPendingChanges(relid, /*removals_only=*/false);
}

// A row that this transaction has put into a file, as a rewrite does, gets an anchor just for its change.
ItemPointerData AnchorOwnRow(const RowAccess& row) {
  const OwnedContext scratch;
  const InContext scope(scratch.get());
  return InsertAnchor(row.table, ValuesOfRow(row.table, *row.tid), /*outlasts_abort=*/false).tid();
}

// Gives the executor's slot the TID of the row that was stored, and for the indexes its values too.
void ShowStoredRow(Relation table, TupleTableSlot* stored, TupleTableSlot* slot) {
  const ItemPointerData tid = stored->tts_tid;
  if (stored != slot && table->rd_rel->relhasindex) Pg(ExecCopySlot, slot, stored);
  slot->tts_tid = tid;
  slot->tts_tableOid = RelationGetRelid(table);
}

}  // namespace

bool InsertIntoBuffer(Relation table, TupleTableSlot* slot, CommandId command, std::optional<uint32> token) {
  if (!HasHeap(table)) return false;
  const SharedLayout layout = LayoutForRows(table);
  if (!UsesBuffer(*layout) || !layout->missing_branch.empty() || !layout->is_registered()) return false;
  const bool has_choice = !AlwaysUsesBuffer(table, *layout);
  if (has_choice && PrefersFiles(table, command)) return false;
  CheckMayChangeRows(*layout);
  BufferUse& use = UseBuffer(*layout);
  const auto is_large = [&](int64_t rows, int64_t bytes) {
    if (!has_choice || !use.Count(command, rows, bytes)) return false;
    if (MayLeaveKeysUnchecked(table, command)) return true;
    use.RestartCount();  // Another try comes after as many rows again.
    return false;
  };
  if (is_large(1, 0)) return false;
  const CheckedRow row = CheckRow(table, *layout, slot);
  if (!FitsBuffer(row) && (!has_choice || (token && HasKey(table)))) RefuseForBuffer(*layout, row);
  if (is_large(0, row.bytes) || !FitsBuffer(row)) return false;
  if (token) {
    AsHeap(Heap().tuple_insert_speculative, table, row.values, command, 0, BulkInsertState{}, *token);
  } else {
    AsHeap(Heap().tuple_insert, table, row.values, command, 0, BulkInsertState{});
  }
  ShowStoredRow(table, row.values, slot);
  use.NoteRow(row.bytes);
  return true;
}

void KeepLockOnSuccessor(const RowAccess& row, ItemPointerData successor) {
  RowAccess later = row;
  ++later.command;  // Heap lets no command lock a tuple of its own making.
  LockTuple(later, &successor, LockTupleKeyShare, LockWaitBlock, 0);
}

bool GoesThroughBuffer(const TableLayout& layout, const RowAccess& row, bool removes) {
  if (!UsesBuffer(layout)) return false;
  if (IsBufferedRow(layout, *row.tid)) return true;
  const uint64_t number = ToRowNumber(*row.tid).value();
  if (number >= protocol::kFirstOwnRow) return false;
  if (!CoversRow(layout, number, row.command, ReadUnder(row), removes ? 1 : 0)) return true;
  // For a cursor to follow it, the new version would go to a file, where the check of its key cannot be deferred.
  return HasKey(row.table) && PeekAtIndexesOf(row.table).has_deferrable_key && HasOpenCursor(layout.relid);
}

TM_Result DeleteThroughBuffer(const TableLayout& layout, const RowAccess& row, bool wait, bool changing_partition) {
  RowTrail trail = TrailOf(layout, row);
  const auto remove = [&](ItemPointer tuple) {
    KeepFlushFromTimingOut(row, tuple);
    std::optional<UnpublishedDeletes> unpublished;
    if (is_moving_rows) unpublished.emplace(row.table);
    return AsHeap(heap_delete, row.table, tuple, row.command, InvalidSnapshot, wait, row.failure, changing_partition);
  };
  const TM_Result result = trail.Follow(remove, row.failure);
  if (result == TM_Ok) trail.NoteRemoval(row.command);
  return result;
}

void DeleteOwnRowThroughBuffer(const RowAccess& row) {
  ItemPointerData anchor = AnchorOwnRow(row);
  AsHeap(heap_delete, row.table, &anchor, row.command, InvalidSnapshot, /*wait=*/true, row.failure,
         /*changingPart=*/false);
}

TM_Result UpdateThroughBuffer(const SharedLayout& layout, const RowAccess& row, TupleTableSlot* slot, bool wait,
                              LockTupleMode* lock_mode, TU_UpdateIndexes* update_indexes) {
  const CheckedRow next = CheckRow(row.table, *layout, slot);
  if (!FitsBuffer(next)) RefuseForBuffer(*layout, next);
  const KeyChanges changes = KeyChanges::Of(row.table, layout, *row.tid, next.values);
  const auto update = [&](ItemPointer tuple, bool is_anchor) {
    KeepFlushFromTimingOut(row, tuple);
    std::optional<UpdateOfAnchor> of_anchor;
    if (is_anchor && row.table->rd_rel->relhasindex && !PeekAtIndexesOf(row.table).all.empty())
      of_anchor.emplace(row.table, changes.referenced);
    return AsHeap(Heap().tuple_update, row.table, tuple, next.values, row.command, row.snapshot, InvalidSnapshot, wait,
                  row.failure, lock_mode, update_indexes);
  };
  if (IsOwnRowInFile(*layout, *row.tid)) {
    ItemPointerData anchor = AnchorOwnRow(row);
    if (update(&anchor, /*is_anchor=*/true) != TM_Ok) throw InternalError("a new anchor could not be updated");
  } else {
    RowTrail trail = TrailOf(*layout, row);
    const TM_Result result =
        trail.Follow([&](ItemPointer tuple) { return update(tuple, trail.is_at_anchor()); }, row.failure);
    if (result != TM_Ok) return result;
    trail.NoteRemoval(row.command);
  }
  UseBuffer(*layout).NoteRow(next.bytes);
  ShowStoredRow(row.table, next.values, slot);
  WrapIndexes(row.table);
  if (!changes.any) NoteKeepsKeys(slot);
  return TM_Ok;
}

TM_Result LockThroughBuffer(const TableLayout& layout, const RowAccess& row, LockTupleMode mode,
                            LockWaitPolicy wait_policy, uint8 flags) {
  if (wait_policy == LockWaitSkip && !HoldsSomeRowsLock(layout.relid)) return TM_WouldBlock;
  RowTrail trail = TrailOf(layout, row);
  bool has_traversed = false;
  const auto lock_with = [&](ItemPointer tuple, LockWaitPolicy policy) {
    const TM_Result result = LockTuple(row, tuple, mode, policy, flags);
    has_traversed |= row.failure->traversed;
    return result;
  };
  const auto lock = [&](ItemPointer tuple) {
    if (wait_policy != LockWaitBlock || LockTimeout > 0) {
      if (const TM_Result result = lock_with(tuple, LockWaitSkip); result != TM_WouldBlock) return result;
      WaitForFlush(row);
    }
    return lock_with(tuple, wait_policy);
  };
  const TM_Result result = trail.Follow(lock, row.failure);
  row.failure->traversed = has_traversed;
  *row.tid = trail.version();
  if (result == TM_Ok) row.failure->ctid = trail.version();
  return result;
}

bool WasSeenBy(Relation table, const TableLayout& layout, ItemPointerData tid, Snapshot snapshot) {
  const std::optional<uint64_t> row = ToRowNumber(tid);
  if (!row) return true;  // From a scan that validates a constraint, which gives no TIDs.
  if (IsBufferedRow(layout, tid)) {
    return Inspect(table, tid, snapshot).value_or(TupleState{}).is_visible ||
           (layout.is_tiered() && IsMVCCSnapshot(snapshot) && TraceBack(table, layout, PlaceInHeap(tid), snapshot));
  }
  if (PendingFor(layout).RemovedBy(*row)) return false;
  if (*row >= protocol::kFirstOwnRow || !IsMVCCSnapshot(snapshot) || !UsesBuffer(layout)) return true;
  return TraceBack(table, layout, PlaceOfRow(layout, *row), snapshot).has_value();
}

void HideFromOwnSnapshot(const TableLayout& layout, const RowAccess& row) {
  const bool is_buffered = IsBufferedRow(layout, *row.tid);
  if (!UsesBuffer(layout) || IsOwnRowInFile(layout, *row.tid) || (is_buffered && !layout.is_tiered())) return;
  const Place place = is_buffered ? PlaceInHeap(*row.tid) : PlaceOfRow(layout, ToRowNumber(*row.tid).value());
  Snapshot snapshot = Pg(GetTransactionSnapshot);
  // This command has removed it, so a snapshot of the transaction's that saw it still does.
  if (is_buffered && Inspect(row.table, *row.tid, snapshot).value_or(TupleState{}).is_visible) return;
  if (const auto copies = TraceBack(row.table, layout, place, snapshot)) UseBuffer(layout).Hide(*copies, row.command);
}

std::optional<ItemPointerData> VersionOfCursorRow(Relation table, const TableLayout& layout, ItemPointerData tid,
                                                  Snapshot snapshot) {
  RowTrail trail(table, layout, tid, OldestCursorSnapshot(layout.relid, snapshot));
  return trail.FindVersionSeenBy(snapshot) ? std::optional(trail.version()) : std::nullopt;
}

}  // namespace firn
