// Writing, locking and fetching single rows. With a write buffer, most of that is passed on to buffered_rows.h.
// Otherwise rows have no locks of their own: the executor hook has taken the table's rows lock instead. So at READ
// COMMITTED, no other transaction has changed a row since the statement's snapshot. At higher levels the snapshot may
// be older than the lock, which CheckNoConcurrentRemoval checks.

#include "postgres/access/buffered_rows.h"
#include "postgres/access/callbacks.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/catalog/locks.h"

#include "postgres/access/wrapped_index.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/ddl/sync.h"
#include "postgres/keys/foreign_keys.h"
#include "postgres/keys/index_key.h"
#include "postgres/keys/key_changes.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/pg/sql.h"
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

uint64_t WriteRow(Relation relation, const SharedLayout& layout, TupleTableSlot* slot, CommandId command,
                  std::optional<int64_t> lineage, bool number_is_kept) {
  CheckBranchHasNoForeignKey(relation, *layout);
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
  slot->tts_tid = ToTid(*layout, row);
  slot->tts_tableOid = layout->relid;
  return row;
}

// For a write that is about to go round the heap.
void CheckNotPublished(Relation relation, const TableLayout& layout) {
  if (!IsPublished(relation) || !BranchOf(layout).empty() || !layout.missing_branch.empty()) return;
  throw Error(sqlstate::kNotInPrerequisiteState, "published table " + TableName(layout.relid) + " has no write buffer",
              "Subscribers would miss the change.",
              "Run ALTER TABLE " + QualifiedName(relation) + " SET (write_buffer = true).");
}

// Its indexes are built afterwards, which checks its keys.
void InsertRewritten(Relation transient, TupleTableSlot* slot, CommandId command) {
  const OpenRelation target(transient->rd_rel->relrewrite, NoLock);
  const RewrittenRow kind = TakeRewrittenRow(target.get(), slot);
  if (kind == RewrittenRow::kIsKeptInFile) return;
  try {
    if (kind == RewrittenRow::kGoesToFile) {
      WriteRow(target.get(), LayoutOf(target.get()), slot, command, std::nullopt, false);
      return;
    }
  } catch (const UnstorableRow&) {
    if (!LayoutOf(target.get())->is_tiered()) throw;
  }
  AsHeap(Heap().tuple_insert, transient, slot, command, TABLE_INSERT_SKIP_FSM, BulkInsertState{});
}

void Insert(Relation relation, TupleTableSlot* slot, CommandId command, std::optional<uint32> token = std::nullopt) {
  if (OidIsValid(relation->rd_rel->relrewrite)) return InsertRewritten(relation, slot, command);
  SyncIfChanged(RelationGetRelid(relation));  // An event trigger may write to a table that is still being made.
  if (!InsertIntoBuffer(relation, slot, command, token)) {
    const SharedLayout layout = LayoutOf(relation);
    CheckNotPublished(relation, *layout);
    ExpectUncheckedRows(relation, *layout, command);
    WriteRow(relation, layout, slot, command, std::nullopt, false);
    Pg(pgstat_count_heap_insert, relation, PgStat_Counter{1});
  }
  WrapIndexes(relation);
}

// A transaction that touches only heap rows need not derive a layout of its own.
SharedLayout LayoutForRow(Relation relation, const ItemPointerData& tid) {
  return IsHeapTid(relation, tid) ? LayoutForRows(relation) : LayoutOf(relation);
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

// The statement found no row of this table when it looked first (executor/row_probe.h), as it may if it has a LIMIT
// with no order. It is too late for a new snapshot.
void LockRowsLate(const TableLayout& layout, Snapshot snapshot) {
  LockRows(layout.relid, /*exclusive=*/true, /*wait=*/true);
  if (VisibleLocation(layout, snapshot) == NewestPointer(layout.relid).metadata_location) return;
  throw ConcurrentUpdate("Iceberg table " + TableName(layout.relid) + " has changed since the statement began.");
}

TM_Result Remove(const TableLayout& layout, ItemPointer tid, CommandId command, Snapshot snapshot,
                 TM_FailureData* failure) {
  if (WasRemoved(layout, tid, failure)) return TM_SelfModified;
  if (RowOf(tid) < protocol::kFirstOwnRow) {
    if (!HoldsRowsLock(layout.relid, /*exclusive=*/true)) LockRowsLate(layout, snapshot);
    CheckNoConcurrentRemoval(layout, snapshot);
  }
  PendingForWrite(layout).Remove(RowOf(tid), command);
  return TM_Ok;
}

// Above READ COMMITTED, ON CONFLICT and a foreign key's action find their rows under a later snapshot than the
// transaction's. The action must fail if that one lacks a row: the executor checks the same for ON CONFLICT.
TM_Result ChangeRow(const TableLayout& layout, const RowAccess& row, Snapshot crosscheck, const auto& change) {
  if (crosscheck != InvalidSnapshot && !WasSeenBy(row.table, layout, *row.tid, crosscheck))
    throw Error(sqlstate::kSerializationFailure, "could not serialize access due to concurrent update");
  const TM_Result result = change();
  if (result == TM_Ok) NoteXmaxOfRemovedRow(row.table, *row.tid);
  if (result == TM_Ok && IsolationUsesXactSnapshot() &&
      (crosscheck != InvalidSnapshot || LocksOnlySingleRows(row.command)))
    HideFromOwnSnapshot(layout, row);
  return result;
}

TM_Result Delete(Relation relation, ItemPointer tid, CommandId command, Snapshot snapshot, Snapshot crosscheck,
                 bool wait, TM_FailureData* failure, bool changing_partition) {
  return Enter([&] {
    const SharedLayout layout = LayoutForRow(relation, *tid);
    const RowAccess row{relation, tid, command, snapshot, failure};
    return ChangeRow(*layout, row, crosscheck, [&] {
      if (GoesThroughBuffer(*layout, row, /*removes=*/true))
        return DeleteThroughBuffer(*layout, row, wait, changing_partition);
      const TM_Result result = Remove(*layout, tid, command, snapshot, failure);
      if (result != TM_Ok) return result;
      if (AlwaysUsesBuffer(relation, *layout)) {
        DeleteOwnRowThroughBuffer(row);
      } else {
        CheckNotPublished(relation, *layout);
        Pg(pgstat_count_heap_delete, relation);
      }
      return result;
    });
  });
}

// For a row that Remove has taken from a file. Returns whether its new version is in the buffer: to have its key
// checked, or so that ON CONFLICT can tell which command made it.
bool WriteSuccessor(const SharedLayout& layout, const RowAccess& row, TupleTableSlot* slot) {
  const bool has_cursor = HasOpenCursor(layout->relid);
  const bool is_upsert = HasKey(row.table) && LocksOnlySingleRows(row.command);
  if (is_upsert || KeyChanges::Of(row.table, layout, *row.tid, slot).any) {
    if (!has_cursor && InsertIntoBuffer(row.table, slot, row.command)) {
      if (is_upsert) KeepLockOnSuccessor(row, slot->tts_tid);
      WrapIndexes(row.table);
      Pg(pgstat_count_heap_delete, row.table);
      return true;
    }
    ExpectUncheckedRows(row.table, *layout, row.command);
  }
  const auto old = layout->has_lineage() ? FetchAnyRow(layout, RowOf(row.tid)) : std::nullopt;
  const uint64_t successor =
      WriteRow(row.table, layout, slot, row.command, old ? old->Lineage(*layout) : std::nullopt, has_cursor);
  if (has_cursor) PendingFor(*layout).RecordSuccessor(RowOf(row.tid), successor);
  Pg(pgstat_count_heap_update, row.table, false, false);
  return false;
}

TM_Result Update(Relation relation, ItemPointer tid, TupleTableSlot* slot, CommandId command, Snapshot snapshot,
                 Snapshot crosscheck, bool wait, TM_FailureData* failure, LockTupleMode* lock_mode,
                 TU_UpdateIndexes* update_indexes) {
  *lock_mode = LockTupleExclusive;
  *update_indexes = TU_None;
  return Enter([&] {
    const SharedLayout layout = LayoutForRow(relation, *tid);
    ItemPointerData old = *tid;  // It may be the slot's own.
    const RowAccess row{relation, &old, command, snapshot, failure};
    return ChangeRow(*layout, row, crosscheck, [&] {
      if (GoesThroughBuffer(*layout, row, /*removes=*/true))
        return UpdateThroughBuffer(layout, row, slot, wait, lock_mode, update_indexes);
      const TM_Result result = Remove(*layout, &old, command, snapshot, failure);
      if (result != TM_Ok) return result;
      if (AlwaysUsesBuffer(relation, *layout))
        return UpdateThroughBuffer(layout, row, slot, wait, lock_mode, update_indexes);
      CheckNotPublished(relation, *layout);
      if (WriteSuccessor(layout, row, slot)) *update_indexes = TU_All;
      return result;
    });
  });
}

// `store` fills the slot, and returns false if there is no row.
bool StoreInSlot(TupleTableSlot* slot, const auto& store) {
  static const auto* const scratch = new OwnedContext();
  MemoryContextReset(scratch->get());
  const InContext scope(scratch->get());
  if (!store()) return false;
  Pg(ExecMaterializeSlot, slot);
  return true;
}

bool StoreInSlot(const TableLayout& layout, const std::optional<FullRow>& row, TupleTableSlot* slot) {
  return StoreInSlot(slot, [&] {
    if (row) row->Store(layout, slot);
    return row.has_value();
  });
}

// The row, whether or not it has been removed since.
bool FetchAnyVersion(Relation relation, const SharedLayout& layout, ItemPointer tid, TupleTableSlot* slot) {
  if (!IsBufferedRow(*layout, *tid)) return StoreInSlot(*layout, FetchAnyRow(layout, RowOf(tid)), slot);
  return StoreInSlot(slot, [&] {
    HeapTuple tuple = CopyTuple(relation, *tid);
    if (tuple == nullptr || IsAnchor(*tuple)) return false;
    StoreBufferedRow(*layout, tuple, slot);
    return true;
  });
}

// Whether the row's later versions are in the buffer's heap, and not among the pending changes.
bool HasTrail(const TableLayout& layout, ItemPointer tid) {
  return UsesBuffer(layout) && (IsBufferedRow(layout, *tid) ||
                                (RowOf(tid) < protocol::kFirstOwnRow && !PendingFor(layout).RemovedBy(RowOf(tid))));
}

// Set from GetLatestTid, which only WHERE CURRENT OF calls, to the Fetch that follows it.
bool is_following_cursor = false;

void GetLatestTid(TableScanDesc scan, ItemPointer tid) {
  Enter([&] {
    const SharedLayout layout = LayoutOf(scan->rs_rd);
    CheckCursorsAreOnBranch(*layout);
    is_following_cursor = true;
    *tid = HasTrail(*layout, tid)
               ? VersionOfCursorRow(scan->rs_rd, *layout, *tid, scan->rs_snapshot).value_or(*tid)
               : ToTid(*layout, PendingFor(*layout).LatestVersion(RowOf(tid), scan->rs_snapshot->curcid));
  });
}

// WHERE CURRENT OF fetches a row under an MVCC snapshot. Its cursor may be older than the statement, so another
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
    const SharedLayout layout = LayoutForRow(relation, *tid);
    const auto row = ToRowNumber(*tid);
    if (!row) return false;
    if (!IsMVCCSnapshot(snapshot)) return FetchAnyVersion(relation, layout, tid, slot);
    // Any other scan by TID is of a tiered table's heap, and the plan has a second scan for its files.
    if (!std::exchange(is_following_cursor, false) && !IsBufferedRow(*layout, *tid)) return false;
    if (!HasTrail(*layout, tid)) return StoreInSlot(*layout, FetchForCursor(relation, layout, *row, snapshot), slot);
    std::optional<ItemPointerData> seen = VersionOfCursorRow(relation, *layout, *tid, snapshot);
    return seen && ItemPointerEquals(&*seen, tid) && FetchAnyVersion(relation, layout, tid, slot);
  });
}

// For WHERE CURRENT OF, the TID is invalid if the cursor's scan was not planned to return TIDs.
bool IsValidTid(TableScanDesc scan, ItemPointer tid) {
  if (!ItemPointerIsValid(tid)) {
    ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
            errmsg("the cursor is not an updatable scan of Iceberg table \"%s\"", RelationGetRelationName(scan->rs_rd)),
            errhint("Add FOR UPDATE to its query, or make it with DECLARE."));
  }
  return ToRowNumber(*tid).has_value();
}

TM_Result Lock(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot* slot, CommandId command,
               LockTupleMode mode, LockWaitPolicy wait_policy, uint8 flags, TM_FailureData* failure) {
  return Enter([&] {
    const SharedLayout layout = LayoutForRow(relation, *tid);
    failure->traversed = false;
    if (const RowAccess row{relation, tid, command, snapshot, failure};
        GoesThroughBuffer(*layout, row, /*removes=*/false)) {
      const TM_Result result = LockThroughBuffer(*layout, row, mode, wait_policy, flags);
      // ON CONFLICT asks a row that it cannot see who has made it.
      const bool is_fetched = result == TM_Ok || result == TM_Invisible;
      return !is_fetched || FetchAnyVersion(relation, layout, tid, slot) ? result : TM_Invisible;
    }
    const bool is_exclusive = mode == LockTupleNoKeyExclusive || mode == LockTupleExclusive;
    if (wait_policy == LockWaitSkip && !UsesBuffer(*layout) && !HoldsRowsLock(layout->relid, is_exclusive)) {
      return TM_WouldBlock;
    }
    if (WasRemoved(*layout, tid, failure)) return TM_SelfModified;
    if (RowOf(tid) < protocol::kFirstOwnRow) CheckNoConcurrentRemoval(*layout, snapshot);
    return FetchAnyVersion(relation, layout, tid, slot) ? TM_Ok : TM_Invisible;
  });
}

}  // namespace

void AddRowCallbacks(TableAmRoutine& routine) {
  routine.tuple_insert = [](Relation relation, TupleTableSlot* slot, CommandId command, int, BulkInsertStateData*) {
    Enter([&] { Insert(relation, slot, command); });
  };
  routine.tuple_insert_speculative = [](Relation relation, TupleTableSlot* slot, CommandId command, int,
                                        BulkInsertStateData*,
                                        uint32 token) { Enter([&] { Insert(relation, slot, command, token); }); };
  // Without a key there is no conflict, and the row may have gone to a file.
  routine.tuple_complete_speculative = [](Relation relation, TupleTableSlot* slot, uint32 token, bool succeeded) {
    if (IsHeapTid(relation, slot->tts_tid)) Heap().tuple_complete_speculative(relation, slot, token, succeeded);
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
  routine.tuple_get_latest_tid = GetLatestTid;
  routine.tuple_satisfies_snapshot = [](Relation relation, TupleTableSlot* slot, Snapshot snapshot) {
    return Enter([&] { return WasSeenBy(relation, *LayoutOf(relation), slot->tts_tid, snapshot); });
  };
}

}  // namespace firn
