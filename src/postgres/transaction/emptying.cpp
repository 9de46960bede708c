#include "postgres/transaction/emptying.h"

#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/buffer/buffer_use.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/catalog/locks.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/transaction/early_versions.h"
#include "postgres/transaction/new_snapshot.h"
#include "postgres/transaction/row_places.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

[[noreturn]] void RefuseAfterFlush(Oid relid) {
  throw Error(sqlstate::kSerializationFailure, "could not serialize access due to concurrent update",
              "Rows of Iceberg table " + TableName(relid) + " have changed or moved since the snapshot was taken.",
              "Retry the transaction, or use READ COMMITTED.");
}

// A statement that empties the buffer goes by its newest state. An older snapshot would then see part of that, laid
// over files that do not fit it.
void CheckSeesNewestFiles(Oid relid) {
  if (!IsolationUsesXactSnapshot()) return;
  Snapshot snapshot = Pg(GetTransactionSnapshot);
  const RowMarks marks(relid, AccessShareLock);
  if (!SeesNewestPointer(relid, snapshot) ||
      marks.All(RowMark::Kind::kCopy, snapshot).size() != marks.All(RowMark::Kind::kCopy, SnapshotSelf).size())
    RefuseAfterFlush(relid);
}

std::vector<HeapRow> BufferedRowsOf(Relation table, Snapshot snapshot) {
  std::vector<HeapRow> rows;
  ScanHeap(table, snapshot, HeapScan::kRows, [&](HeapTuple tuple) {
    rows.push_back(HeapRow::Of(*tuple));
    return true;
  });
  return rows;
}

// The transaction will see its own flush, and so must see all that the flush publishes, and nothing that it does not.
void CheckSeesNewestBuffer(Relation table, Snapshot now) {
  if (!IsolationUsesXactSnapshot()) return;
  const Oid relid = RelationGetRelid(table);
  Snapshot seen = Pg(GetTransactionSnapshot);
  if (BufferedRowsOf(table, seen) != BufferedRowsOf(table, now) ||
      TombstonesOf(relid, seen) != TombstonesOf(relid, now))
    RefuseAfterFlush(relid);
}

// Calls `taken(row)` after each.
void InsertAsPending(Relation table, const SharedLayout& layout, TupleDesc attributes, Snapshot snapshot,
                     const auto& taken) {
  PendingTable& pending = PendingOnMain(*layout);
  const CommandId command = Pg(GetCurrentCommandId, true);
  const OwnedContext memory;
  const OwnedContext scratch;
  const InContext scope(memory.get());
  TupleTableSlot* slot = Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopyConstr, attributes), &TTSOpsVirtual);
  ScanHeap(table, snapshot, HeapScan::kRows, [&](HeapTuple tuple) {
    MemoryContextReset(scratch.get());
    const InContext row_scope(scratch.get());
    StoreBufferedRow(*layout, tuple, slot);
    pending.Insert(layout, slot, std::nullopt, command, /*number_is_kept=*/false);
    taken(HeapRow::Of(*tuple));
    return true;
  });
  pending.inserted().FinishStream();
}

}  // namespace

void FlushBuffer(Relation table, DueRows* due) {
  const LatestSnapshot now;
  PublishSnapshot(table, {.flush = NewSnapshot::WithBuffer{now.get(), {}, due}});
}

void FlushInTransaction(Oid relid) {
  const SharedLayout layout = LayoutOf(relid);
  if (!layout->options.write_buffer) return;
  LockRows(relid, /*exclusive=*/true, /*wait=*/true);
  AnnounceEarlyCommit(relid);
  const std::string before = LockPointer(relid).metadata_location;
  CheckSeesNewestFiles(relid);
  Pg(CommandCounterIncrement);
  const LatestSnapshot now;
  const OpenRelation table(relid, NoLock);
  CheckSeesNewestBuffer(table.get(), now.get());
  UseBuffer(*layout).has_flushed = true;
  const std::string after =
      PublishSnapshot(table.get(), {.is_draft = true, .flush = NewSnapshot::WithBuffer{now.get()}});
  if (after != before) NoteEarlyVersion(relid, after);
}

void TakeOverBufferedRows(Relation table, const SharedLayout& layout) {
  // A flush that has copied these rows will find them changed, and mark its copies.
  const BriefPlacesLock lock(layout->relid, /*exclusive=*/true);
  CheckSeesNewestFiles(layout->relid);
  Pg(CommandCounterIncrement);
  const LatestSnapshot now;
  Snapshot snapshot = IsolationUsesXactSnapshot() ? Pg(GetTransactionSnapshot) : now.get();
  // Another transaction may have replaced a row in a file by one in the heap, which an older snapshot would miss.
  if (TombstonesOf(layout->relid, snapshot) != TombstonesOf(layout->relid, now.get())) RefuseAfterFlush(layout->relid);
  InsertAsPending(table, layout, RelationGetDescr(table), snapshot, [&](HeapRow row) {
    if (!TryToDelete(table, row, Pg(GetCurrentCommandId, true), /*wait=*/true)) RefuseAfterFlush(layout->relid);
  });
  Pg(CommandCounterIncrement);
}

void GiveUpBuffer(Relation table, TupleDesc attributes) {
  const SharedLayout layout = DeriveLayout(table, attributes);
  CheckSeesNewestFiles(layout->relid);
  const LatestSnapshot now;
  const std::vector<Place> tombstones = TombstonesOf(layout->relid, now.get());
  PendingTable& pending = PendingOnMain(*layout);
  if (!tombstones.empty()) NumberRowsOfMain(table, *layout, now.get());
  for (const Place& place : tombstones) {
    const std::optional<uint64_t> row = RowAtPlace(*layout, place);
    if (row && VersionHasFile(layout->relid, NewestPointer(layout->relid).metadata_location, place.file))
      pending.Remove(*row, Pg(GetCurrentCommandId, true));
  }
  if (!layout->is_tiered()) InsertAsPending(table, layout, attributes, now.get(), [](HeapRow) {});
  ResetMarks(*layout);
}

void CheckNoRowsMoved(const TableLayout& layout) {
  if (!IsolationUsesXactSnapshot()) return;
  const std::string seen = VisibleLocation(layout, Pg(GetTransactionSnapshot));
  const std::string newest = NewestPointer(layout.relid).metadata_location;
  if (seen.empty() || seen == newest || !layout.branch.empty()) return;
  for (const auto& file : AskEngine(protocol::NumberFilesRequest{{seen}}, {})) {
    if (!VersionHasFile(layout.relid, newest, file.id)) RefuseAfterFlush(layout.relid);
  }
}

}  // namespace firn
