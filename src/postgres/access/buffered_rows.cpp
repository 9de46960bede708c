#include "postgres/access/buffered_rows.h"

#include "postgres/buffer/buffered_values.h"
#include "postgres/catalog/locks.h"
#include "postgres/table/row_codec.h"
#include "postgres/table/statement_context.h"
#include "postgres/transaction/large_statements.h"
#include "postgres/transaction/row_fetch.h"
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

}  // namespace

bool InsertIntoBuffer(Relation table, TupleTableSlot* slot, CommandId command) {
  const Oid relid = RelationGetRelid(table);
  // A transaction that writes files anyway gains nothing by the buffer.
  if (!HasHeap(table) || HasPendingChanges(relid, /*removals_only=*/false) || IsInParallelMode() ||
      (CurrentCreation() != nullptr && CurrentCreation()->table_to_fill == relid))
    return false;
  const SharedLayout layout = LayoutForBuffer(table);
  if (!layout) return false;
  CheckMayChangeRows(*layout);
  BufferUse& use = UseBuffer(*layout);
  if (use.Count(command, 1, 0)) return false;
  const CheckedRow row = CheckRow(table, *layout, slot);
  if (use.Count(command, 0, row.bytes) || !FitsBuffer(row)) return false;
  AsHeap(Heap().tuple_insert, table, row.values, command, 0, BulkInsertState{});
  slot->tts_tid = row.values->tts_tid;
  slot->tts_tableOid = layout->relid;
  use.NoteRow(row.bytes);
  return true;
}

bool GoesThroughBuffer(const TableLayout& layout, const RowAccess& row, bool removes) {
  if (!UsesBuffer(layout)) return false;
  if (IsBufferedRow(layout, *row.tid)) return true;
  const uint64_t number = ToRowNumber(*row.tid).value();
  return number < protocol::kFirstOwnRow && !CoversRow(layout, number, row.command, ReadUnder(row), removes ? 1 : 0);
}

TM_Result DeleteThroughBuffer(const TableLayout& layout, const RowAccess& row, bool wait, bool changing_partition) {
  RowTrail trail = TrailOf(layout, row);
  const auto remove = [&](ItemPointer tuple) {
    KeepFlushFromTimingOut(row, tuple);
    return AsHeap(heap_delete, row.table, tuple, row.command, InvalidSnapshot, wait, row.failure, changing_partition);
  };
  const TM_Result result = trail.Follow(remove, row.failure);
  if (result == TM_Ok) trail.NoteRemoval(row.command);
  return result;
}

TM_Result UpdateThroughBuffer(const TableLayout& layout, const RowAccess& row, TupleTableSlot* slot, bool wait,
                              LockTupleMode* lock_mode) {
  RowTrail trail = TrailOf(layout, row);
  const CheckedRow next = CheckRow(row.table, layout, slot);
  if (!FitsBuffer(next)) RefuseForBuffer(layout, next);
  const auto update = [&](ItemPointer tuple) {
    TU_UpdateIndexes for_placeholders{};
    KeepFlushFromTimingOut(row, tuple);
    return AsHeap(Heap().tuple_update, row.table, tuple, next.values, row.command, row.snapshot, InvalidSnapshot, wait,
                  row.failure, lock_mode, &for_placeholders);
  };
  const TM_Result result = trail.Follow(update, row.failure);
  if (result != TM_Ok) return result;
  trail.NoteRemoval(row.command);
  UseBuffer(layout).NoteRow(next.bytes);
  slot->tts_tid = next.values->tts_tid;
  slot->tts_tableOid = layout.relid;
  return result;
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

std::optional<ItemPointerData> VersionOfCursorRow(Relation table, const TableLayout& layout, ItemPointerData tid,
                                                  Snapshot snapshot) {
  RowTrail trail(table, layout, tid, OldestCursorSnapshot(layout.relid, snapshot));
  return trail.FindVersionSeenBy(snapshot) ? std::optional(trail.version()) : std::nullopt;
}

}  // namespace firn
