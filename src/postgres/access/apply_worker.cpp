#include "postgres/access/apply_worker.h"

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/pg/support.h"
#include "postgres/table/iceberg_table.h"

extern "C" {
#include "access/amapi.h"
#include "access/relscan.h"
#include "replication/logicalworker.h"
}

namespace firn {
namespace {

// The apply worker expects two things of a slot that a virtual one lacks: a copy keeps its TID, and it has an xmin.
// The xmin given here is frozen, so the worker never reports that another origin changed the row.
const TupleTableSlotOps* ApplySlots() {
  static const TupleTableSlotOps operations = [] {
    TupleTableSlotOps changed = TTSOpsVirtual;
    changed.copyslot = [](TupleTableSlot* target, TupleTableSlot* source) {
      TTSOpsVirtual.copyslot(target, source);
      target->tts_tid = source->tts_tid;
    };
    changed.getsysattr = [](TupleTableSlot* slot, int attnum, bool* is_null) {
      if (attnum != MinTransactionIdAttributeNumber) return TTSOpsVirtual.getsysattr(slot, attnum, is_null);
      *is_null = false;
      return TransactionIdGetDatum(FrozenTransactionId);
    };
    return changed;
  }();
  return &operations;
}

// A placeholder index is empty, so a search through it would find nothing. Its amgettuple is replaced to return one
// entry, and fetching that entry returns every row of the table, as if they were one HOT chain.
struct WholeTableFetch {
  IndexFetchTableData base;
  TableScanDesc scan;  // Set once that entry has been followed.
};

bool NextEntryOfPlaceholder(IndexScanDesc scan, ScanDirection direction) {
  Relation index = scan->indexRelation;
  // The index's relcache entry may still point here after the table was converted to heap.
  if (!IsIceberg(scan->heapRelation)) {
    index->rd_indam->amgettuple = GetIndexAmRoutine(index->rd_amhandler)->amgettuple;
    return index->rd_indam->amgettuple(scan, direction);
  }
  ItemPointerSet(&scan->xs_heaptid, 0, FirstOffsetNumber);
  return reinterpret_cast<WholeTableFetch*>(scan->xs_heapfetch)->scan == nullptr;
}

IndexFetchTableData* BeginFetch(Relation table) {
  Enter([&] {
    if (!IsLogicalWorker()) RefuseIndex();
    for (const Oid index : EachOid(Pg(RelationGetIndexList, table)))
      OpenRelation(index, RowExclusiveLock)->rd_indam->amgettuple = NextEntryOfPlaceholder;
  });
  auto* fetch = static_cast<WholeTableFetch*>(palloc0(sizeof(WholeTableFetch)));
  fetch->base.rel = table;
  return &fetch->base;
}

void ResetFetch(IndexFetchTableData* base) {
  auto* fetch = reinterpret_cast<WholeTableFetch*>(base);
  TableScanDesc scan = fetch->scan;
  fetch->scan = nullptr;
  if (scan != nullptr) table_endscan(scan);
}

bool FetchNextRow(IndexFetchTableData* base, ItemPointer /*tid*/, Snapshot snapshot, TupleTableSlot* slot,
                  bool* call_again, bool* /*all_dead*/) {
  TableScanDesc& scan = reinterpret_cast<WholeTableFetch*>(base)->scan;
  if (scan == nullptr) scan = table_beginscan(base->rel, snapshot, 0, nullptr);
  const bool found = table_scan_getnextslot(scan, ForwardScanDirection, slot);
  *call_again = found;
  return found;
}

}  // namespace

void AddApplyCallbacks(TableAmRoutine& routine) {
  routine.slot_callbacks = [](Relation) { return IsLogicalWorker() ? ApplySlots() : &TTSOpsVirtual; };
  routine.index_fetch_begin = BeginFetch;
  routine.index_fetch_reset = ResetFetch;
  routine.index_fetch_end = [](IndexFetchTableData* base) {
    ResetFetch(base);
    pfree(base);
  };
  routine.index_fetch_tuple = FetchNextRow;
}

bool BeginRowSearch(Relation table, Snapshot snapshot) {
  if (snapshot == nullptr || snapshot->snapshot_type != SNAPSHOT_DIRTY) return false;
  LockRows(RelationGetRelid(table), /*exclusive=*/true, /*wait=*/true);
  Pg(InvalidateCatalogSnapshot);  // So that we see the commit of the lock's previous holder.
  // A scan under a dirty snapshot reports in these a transaction that the caller must wait for. There is none.
  snapshot->xmin = InvalidTransactionId;
  snapshot->xmax = InvalidTransactionId;
  return true;
}

void WarnOfMissingRow(Relation table) {
  Tell(WARNING, Error(sqlstate::kNotInPrerequisiteState,
                      "Iceberg table " + TableName(RelationGetRelid(table)) +
                          " lacks a row that its publisher updated or deleted",
                      "The change is not applied. Rows are found by all of their columns.",
                      "Change the table only through its subscription, and give new columns the publisher's default."));
}

}  // namespace firn
