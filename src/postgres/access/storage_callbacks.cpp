// The relation's own file, which is empty unless it is a write buffer, and what stands in for its size and maintenance.

#include "postgres/access/callbacks.h"
#include "postgres/buffer/backlog.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/emptying.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// PostgreSQL also gets here, through SetNewFile, for a relation that it is creating. That has no Definition yet.
void Truncate(Relation relation) {
  Enter([&] {
    if (IsReplacingHeap() || !FindDefinition(RelationGetRelid(relation))) return;
    const SharedLayout layout = LayoutOf(relation);
    PendingForWrite(*layout).Truncate(Pg(GetCurrentCommandId, true));
    if (UsesBuffer(*layout)) {
      ResetMarks(*layout);
    } else if (layout->options.write_buffer) {
      GiveUpBuffer(relation, RelationGetDescr(relation));  // Only a branch is truncated, but main loses its heap.
    }
  });
}

void SetNewFile(Relation relation, const RelFileLocator* locator, char persistence, TransactionId* frozen_xid,
                MultiXactId* min_multi) {
  // Without a buffer no row has a transaction id, so the table must not hold back freezing.
  *frozen_xid = HasHeap(relation) ? RecentXmin : InvalidTransactionId;
  *min_multi = HasHeap(relation) ? GetOldestMultiXactId() : InvalidMultiXactId;
  smgrclose(RelationCreateStorage(*locator, persistence, true));
  Truncate(relation);
}

// For a table or a file that the same subtransaction has made.
void TruncateInPlace(Relation relation) {
  Truncate(relation);
  if (HasHeap(relation)) Enter([&] { AsHeap(Heap().relation_nontransactional_truncate, relation); });
}

// The newest committed size, plus the buffered rows and those that this transaction has inserted.
MetadataPointer EstimateSize(Relation relation) {
  const SharedLayout layout = LayoutOf(relation);
  if (!layout->is_registered()) return {};
  MetadataPointer size = NewestPointer(layout->relid);
  size.rows += static_cast<int64_t>(InsertedRowCount(*layout));
  if (const auto backlog = HasHeap(relation) ? FindInBacklog(layout->relid) : std::nullopt)
    size.rows = std::max<int64_t>(size.rows + backlog->AddedRows(), 0);
  return size;
}

// Never zero, or ANALYZE would not look at the table.
BlockNumber BlocksFor(const MetadataPointer& size) {
  return static_cast<BlockNumber>(std::clamp<int64_t>(size.bytes / BLCKSZ, 1, MaxBlockNumber));
}

uint64 SizeInBytes(Relation relation, ForkNumber fork) {
  if (heap_calls > 0) return table_block_relation_size(relation, fork);
  // A BRIN index goes by it.
  if (Enter([&] { return IsTiered(relation); }))
    return std::max<uint64>(table_block_relation_size(relation, fork), BLCKSZ);
  if (fork != MAIN_FORKNUM && fork != InvalidForkNumber) return 0;
  return Enter([&] { return uint64{BlocksFor(EstimateSize(relation))} * BLCKSZ; });
}

void EstimateForPlanner(Relation relation, int32* widths, BlockNumber* pages, double* tuples, double* all_visible) {
  Enter([&] {
    if (IsTiered(relation)) {
      const auto archived = static_cast<float4>(RecentRowCount(RelationGetRelid(relation)));
      const HeapRowsOnly estimate(relation, archived);
      AsHeap(Heap().relation_estimate_size, relation, widths, pages, tuples, all_visible);
      *tuples += archived;
      return;
    }
    const MetadataPointer size = EstimateSize(relation);
    *pages = BlocksFor(size);
    *tuples = static_cast<double>(size.rows);
    *all_visible = 0;
  });
}

// Heap's own copy would turn anchors into rows. This keeps no old versions, so older snapshots get an error.
double CopyHeapRows(Relation from, Relation to) {
  const LatestSnapshot now;
  const TupleSlot slot(RelationGetDescr(from));
  const CommandId command = Pg(GetCurrentCommandId, true);
  double rows = 0;
  ForEachBufferedRow(from, now.get(), [&](HeapTuple tuple) {
    TupleTableSlot* values = slot.Holding(tuple);
    Pg(slot_getallattrs, values);
    for (int i = 0; i < values->tts_nvalid; ++i)
      values->tts_isnull[i] |= TupleDescAttr(RelationGetDescr(from), i)->attisdropped;
    HeapTuple copy = Pg(heap_form_tuple, RelationGetDescr(to), values->tts_values, values->tts_isnull);
    AsHeap(heap_insert, to, copy, command, HEAP_INSERT_SKIP_FSM | HEAP_INSERT_NO_LOGICAL, BulkInsertState{});
    heap_freetuple(copy);
    ++rows;
    return true;
  });
  return rows;
}

// VACUUM FULL and CLUSTER swap the file for a new one. The rows in data files belong to the table, not to that file.
void KeepRows(Relation old_table, Relation new_table, Relation /*index*/, bool /*use_sort*/, TransactionId /*oldest*/,
              TransactionId* frozen_xid, MultiXactId* min_multi, double* tuples, double* /*vacuumed*/,
              double* /*dead*/) {
  if (!HasHeap(old_table)) {
    *frozen_xid = InvalidTransactionId;
    *min_multi = InvalidMultiXactId;
  }
  Enter([&] {
    *tuples = static_cast<double>(EstimateSize(old_table).rows);
    if (IsTiered(old_table)) *tuples += CopyHeapRows(old_table, new_table);
    if (HasHeap(old_table) && HeapBlocks(old_table) > 0) GiveUpBuffer(old_table, RelationGetDescr(old_table));
  });
}

void Vacuum(Relation relation, VacuumParams* parameters, BufferAccessStrategy strategy) {
  Enter([&] {
    if (HasHeap(relation)) VacuumHeap(relation, *parameters, strategy);
    if (IsTiered(relation)) return;
    // No dead tuples are left for autovacuum to come back to.
    const int64_t rows = EstimateSize(relation).rows;
    Pg([&] { pgstat_report_vacuum(RelationGetRelid(relation), false, rows, 0, GetCurrentTimestamp()); });
  });
}

bool NeedsToastTable(Relation relation) {
  return Enter([&] { return WantsBuffer(RelationGetRelid(relation)); }) && Heap().relation_needs_toast_table(relation);
}

}  // namespace

void AddStorageCallbacks(TableAmRoutine& routine) {
  routine.relation_set_new_filelocator = SetNewFile;
  routine.relation_nontransactional_truncate = TruncateInPlace;
  routine.relation_copy_data = Heap().relation_copy_data;
  routine.relation_copy_for_cluster = KeepRows;
  routine.relation_vacuum = Vacuum;
  routine.relation_size = SizeInBytes;
  routine.relation_estimate_size = EstimateForPlanner;
  routine.relation_needs_toast_table = NeedsToastTable;
  routine.relation_toast_am = [](Relation) { return Oid{HEAP_TABLE_AM_OID}; };
  routine.relation_fetch_toast_slice = [](Relation, Oid, int32, int32, int32, varlena*) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("an Iceberg table cannot be a TOAST table"));
  };
}

}  // namespace firn
