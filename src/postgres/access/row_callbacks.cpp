// Writing, locking and fetching single rows. Iceberg rows have no locks of their own: the executor hook has taken the
// table's rows lock instead. So at READ COMMITTED, no other transaction has changed a row since the statement's
// snapshot. At higher levels the snapshot may be older than the lock, which CheckNoConcurrentRemoval checks.

#include "postgres/access/callbacks.h"
#include "postgres/catalog/locks.h"
#include "postgres/ddl/placeholder_indexes.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/ddl/sync.h"
#include "postgres/table/clamp.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/row_fetch.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// Whether a new row's TID will be used: AFTER ROW triggers fetch the row by it, and RETURNING may show it.
bool TidIsUsedLater(Relation relation, CommandId command) {
  const TriggerDesc* triggers = relation->trigdesc;
  return (triggers != nullptr && (triggers->trig_insert_after_row || triggers->trig_update_after_row)) ||
         ReturnsTids(command);
}

uint64_t WriteRow(Relation relation, TupleTableSlot* slot, CommandId command, std::optional<int64_t> lineage,
                  bool number_is_kept) {
  const SharedLayout layout = LayoutOf(relation);
  const auto insert = [&](TupleTableSlot* values) {
    return PendingForWrite(*layout).Insert(layout, values, lineage, command,
                                           number_is_kept || TidIsUsedLater(relation, command));
  };
  std::optional<uint64_t> written;
  try {
    written = insert(slot);
  } catch (const UnstorableRow&) {
    if (!layout->options.clamp) throw;
  }
  const uint64_t row = written ? *written : insert(ClampRow(relation, *layout, slot));
  slot->tts_tid = ToTid(row);
  slot->tts_tableOid = layout->relid;
  return row;
}

void Insert(Relation relation, TupleTableSlot* slot, CommandId command) {
  if (OidIsValid(relation->rd_rel->relrewrite)) {
    const OpenRelation target(relation->rd_rel->relrewrite, NoLock);
    if (TakeRewrittenRow(target.get(), slot)) WriteRow(target.get(), slot, command, std::nullopt, false);
    return;
  }
  SyncIfChanged(RelationGetRelid(relation));  // An event trigger may write to a table that is still being made.
  WriteRow(relation, slot, command, std::nullopt, false);
  KeepIndexesEmpty(relation);
  Pg(pgstat_count_heap_insert, relation, PgStat_Counter{1});
}

uint64_t RowOf(ItemPointer tid) {
  const auto row = ToRowNumber(*tid);
  if (!row) throw InternalError("invalid ctid for an Iceberg table");
  return *row;
}

// Whether this transaction has already removed the row. If so, says which command did.
bool WasRemoved(const TableLayout& layout, ItemPointer tid, TM_FailureData* failure) {
  const auto command = PendingFor(layout).RemovedBy(RowOf(tid));
  if (command) *failure = {.ctid = *tid, .xmax = Pg(GetCurrentTransactionId), .cmax = *command};
  return command.has_value();
}

TM_Result Remove(const TableLayout& layout, ItemPointer tid, CommandId command, Snapshot snapshot,
                 TM_FailureData* failure) {
  if (WasRemoved(layout, tid, failure)) return TM_SelfModified;
  if (RowOf(tid) < protocol::kFirstOwnRow) CheckNoConcurrentRemoval(layout, snapshot);
  PendingForWrite(layout).Remove(RowOf(tid), command);
  return TM_Ok;
}

TM_Result Delete(Relation relation, ItemPointer tid, CommandId command, Snapshot snapshot, Snapshot /*crosscheck*/,
                 bool /*wait*/, TM_FailureData* failure, bool /*changing_partition*/) {
  const TM_Result result = Enter([&] { return Remove(*LayoutOf(relation), tid, command, snapshot, failure); });
  if (result == TM_Ok) pgstat_count_heap_delete(relation);
  return result;
}

TM_Result Update(Relation relation, ItemPointer tid, TupleTableSlot* slot, CommandId command, Snapshot snapshot,
                 Snapshot /*crosscheck*/, bool /*wait*/, TM_FailureData* failure, LockTupleMode* lock_mode,
                 TU_UpdateIndexes* update_indexes) {
  *lock_mode = LockTupleExclusive;
  *update_indexes = TU_None;
  const TM_Result result = Enter([&] {
    const SharedLayout layout = LayoutOf(relation);
    const uint64_t row = RowOf(tid);
    if (const TM_Result removal = Remove(*layout, tid, command, snapshot, failure); removal != TM_Ok) return removal;
    const auto old = layout->has_lineage() ? FetchAnyRow(layout, row) : std::nullopt;
    const bool has_cursor = HasOpenCursor(layout->relid);
    const uint64_t successor =
        WriteRow(relation, slot, command, old ? old->Lineage(*layout) : std::nullopt, has_cursor);
    if (has_cursor) PendingFor(*layout).RecordSuccessor(row, successor);
    return TM_Ok;
  });
  if (result == TM_Ok) pgstat_count_heap_update(relation, false, false);
  return result;
}

bool StoreInSlot(const TableLayout& layout, const std::optional<FullRow>& row, TupleTableSlot* slot) {
  static const auto* const scratch = new OwnedContext();
  if (!row) return false;
  MemoryContextReset(scratch->get());
  const InContext scope(scratch->get());
  row->Store(layout, slot);
  Pg(ExecMaterializeSlot, slot);
  return true;
}

// Only WHERE CURRENT OF fetches a row under an MVCC snapshot. Its cursor may be older than the statement, so another
// transaction may have deleted or compacted the row since.
std::optional<FullRow> FetchForCursor(Relation relation, const SharedLayout& layout, uint64_t row, Snapshot snapshot) {
  std::optional<FullRow> found = FetchVisibleRow(relation, layout, row, snapshot);
  if (found || row >= protocol::kFirstOwnRow || PendingFor(*layout).RemovedBy(row)) return found;
  throw Error(sqlstate::kSerializationFailure, "could not serialize access due to concurrent update",
              "The cursor's row has been changed or moved since the cursor was opened.",
              "Declare the cursor FOR UPDATE.");
}

bool Fetch(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot* slot) {
  return Enter([&] {
    const SharedLayout layout = LayoutOf(relation);
    const auto row = ToRowNumber(*tid);
    if (!row) return false;
    if (IsMVCCSnapshot(snapshot)) return StoreInSlot(*layout, FetchForCursor(relation, layout, *row, snapshot), slot);
    return StoreInSlot(*layout, FetchAnyRow(layout, *row), slot);
  });
}

// Only WHERE CURRENT OF scans by TID. The TID is invalid if the cursor's scan was not planned to return TIDs.
bool IsValidTid(TableScanDesc scan, ItemPointer tid) {
  if (!ItemPointerIsValid(tid)) {
    ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
            errmsg("the cursor is not an updatable scan of Iceberg table \"%s\"", RelationGetRelationName(scan->rs_rd)),
            errhint("Add FOR UPDATE to its query, or make it with DECLARE."));
  }
  return ToRowNumber(*tid).has_value();
}

TM_Result Lock(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot* slot, CommandId /*command*/,
               LockTupleMode mode, LockWaitPolicy wait_policy, uint8 /*flags*/, TM_FailureData* failure) {
  return Enter([&] {
    const SharedLayout layout = LayoutOf(relation);
    failure->traversed = false;
    const bool is_exclusive = mode == LockTupleNoKeyExclusive || mode == LockTupleExclusive;
    if (wait_policy == LockWaitSkip && !HoldsRowsLock(layout->relid, is_exclusive)) {
      return TM_WouldBlock;
    }
    if (WasRemoved(*layout, tid, failure)) return TM_SelfModified;
    if (RowOf(tid) < protocol::kFirstOwnRow) CheckNoConcurrentRemoval(*layout, snapshot);
    return StoreInSlot(*layout, FetchAnyRow(layout, RowOf(tid)), slot) ? TM_Ok : TM_Invisible;
  });
}

}  // namespace

void AddRowCallbacks(TableAmRoutine& routine) {
  routine.tuple_insert = [](Relation relation, TupleTableSlot* slot, CommandId command, int, BulkInsertStateData*) {
    Enter([&] { Insert(relation, slot, command); });
  };
  routine.multi_insert = [](Relation relation, TupleTableSlot** slots, int count, CommandId command, int,
                            BulkInsertStateData*) {
    Enter([&] {
      for (TupleTableSlot* slot : std::span(slots, count)) Insert(relation, slot, command);
    });
  };
  routine.finish_bulk_insert = [](Relation relation, int) {
    Enter([&] {
      const Oid rewritten = relation->rd_rel->relrewrite;
      const OpenRelation target(OidIsValid(rewritten) ? rewritten : RelationGetRelid(relation), NoLock);
      PendingFor(*LayoutOf(target.get())).inserted().FinishStream();
    });
  };
  routine.tuple_delete = Delete;
  routine.tuple_update = Update;
  routine.tuple_lock = Lock;
  routine.tuple_fetch_row_version = Fetch;
  routine.tuple_tid_valid = IsValidTid;
  routine.tuple_get_latest_tid = [](TableScanDesc scan, ItemPointer tid) {
    Enter([&] {
      const SharedLayout layout = LayoutOf(scan->rs_rd);
      CheckCursorsAreOnBranch(*layout);
      *tid = ToTid(PendingFor(*layout).LatestVersion(RowOf(tid), scan->rs_snapshot->curcid));
    });
  };
  routine.tuple_satisfies_snapshot = [](Relation relation, TupleTableSlot* slot, Snapshot snapshot) {
    return Enter(
        [&] { return FetchVisibleRow(relation, LayoutOf(relation), RowOf(&slot->tts_tid), snapshot).has_value(); });
  };
}

}  // namespace firn
