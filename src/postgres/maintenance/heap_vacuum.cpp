#include "postgres/maintenance/heap_vacuum.h"

#include "postgres/buffer/buffer_use.h"
#include "postgres/buffer/moved_in.h"
#include "postgres/buffer/moved_rows.h"
#include "postgres/catalog/locks.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/table/as_owner.h"

extern "C" {
#include "storage/freespace.h"
}

namespace firn {
namespace {

constexpr long kHorizonPollMs = 5;
constexpr int kPackedHorizonWaitMs = 1000;
// Whoever wants a row that a step has moved waits for its end.
constexpr int kPackingStepMs = 100;
// New rows use a smaller share soon enough.
constexpr double kLeastFreeShare = 0.2;
constexpr BlockNumber kLeastFreeBlocks = 16;

// The space that the fill factor keeps free in each page.
Size ReservedSpace(Relation table) { return RelationGetTargetPageFreeSpace(table, HEAP_DEFAULT_FILLFACTOR); }

bool IsWorthPacking(Relation table) {
  const BlockNumber blocks = HeapBlocks(table);
  const Size reserved = ReservedSpace(table);
  double free_blocks = 0;
  for (BlockNumber block = 0; block < blocks; ++block) {
    CheckForInterrupts();
    // What is left in a page that is mostly full may be too little for any of its rows.
    const Size free = Pg(GetRecordedFreeSpace, table, block);
    const double share =
        free > reserved ? static_cast<double>(free - reserved) / static_cast<double>(BLCKSZ - reserved) : 0;
    if (share >= 0.25) free_blocks += share;
  }
  return free_blocks > kLeastFreeBlocks && free_blocks > blocks * kLeastFreeShare;
}

// Moves rows from the end of the heap to the first pages that have room, until the two meet.
class Packer {
 public:
  explicit Packer(BlockNumber blocks) : end_(blocks) {}

  bool is_done() const { return target_ + 1 >= end_; }

  void Step(Relation table) {
    const TimestampTz start = GetCurrentTimestamp();
    const Oid relid = RelationGetRelid(table);
    LockPlaces(relid);
    KeepWaitersFromCancelling();
    UseBuffer(*LayoutOf(table)).has_marks = true;
    RowMarks marks(relid, RowExclusiveLock);
    MovedRows moved(marks);
    MovedIn heap(table);
    const LatestSnapshot now;
    const CommandId command = Pg(GetCurrentCommandId, true);
    const auto move = [&](HeapTuple tuple) {
      if (!FindRoom(table, tuple->t_len)) return false;
      const HeapRow row = HeapRow::Of(*tuple);
      if (!TryToDelete(table, row, command, /*wait=*/false)) return true;  // It is in use, and stays for another time.
      HeapTuple copy = Pg(heap_copytuple, tuple);
      Pg([&] { RelationSetTargetBlock(table, target_); });
      moved.Note(row, PlaceInHeap(heap.Insert(copy, command)), command);
      heap_freetuple(copy);
      return true;
    };
    for (end_ = std::min(end_, HeapBlocks(table));
         !is_done() && !TimestampDifferenceExceeds(start, GetCurrentTimestamp(), kPackingStepMs); --end_)
      ScanHeap(table, now.get(), HeapScan::kRows, move, end_ - 1, end_);
    moved.Finish(command);
  }

 private:
  // Advances `target_` to a page with room for a tuple of that size.
  bool FindRoom(Relation table, Size bytes) {
    // As in heap, a tuple that is too large to leave the reserve goes to a page that is nearly empty.
    const Size needed =
        std::min<Size>(MAXALIGN(bytes) + ReservedSpace(table), std::max<Size>(MAXALIGN(bytes), BLCKSZ * 7 / 8));
    for (; !is_done(); ++target_) {
      const bool has_room = Pg([&] {
        if (GetRecordedFreeSpace(table, target_) < needed) return false;
        const ::Buffer buffer = ReadBuffer(table, target_);
        LockBuffer(buffer, BUFFER_LOCK_SHARE);
        const Size free = PageIsNew(BufferGetPage(buffer)) ? BLCKSZ : PageGetHeapFreeSpace(BufferGetPage(buffer));
        UnlockReleaseBuffer(buffer);
        if (free < needed) RecordPageWithFreeSpace(table, target_, free);
        return free >= needed;
      });
      if (has_room) return true;
    }
    return false;
  }

  BlockNumber target_ = 0;
  BlockNumber end_;  // Of the pages that have not been emptied.
};

// Returns false if the table is locked, or is not tiered.
bool WithTieredTable(Oid relid, const std::function<void(Relation)>& work) {
  bool is_tiered = false;
  InOwnTransaction([&] {
    if (!IsTiered(relid) || !Pg(ConditionalLockRelationOid, relid, RowExclusiveLock)) return;
    const OpenRelation table(relid, NoLock);
    is_tiered = table && IsTiered(table.get());
    if (is_tiered) AsOwner(relid, [&] { work(table.get()); });
  });
  return is_tiered;
}

}  // namespace

void VacuumAfterRemovals(const std::vector<Oid>& tables, int wait_ms) {
  const TransactionId removed = XidFromFullTransactionId(ReadNextFullTransactionId());
  for (long waited = 0; waited < wait_ms; waited += kHorizonPollMs) {
    if (!TransactionIdPrecedes(Pg(GetOldestNonRemovableTransactionId, Relation{}), removed)) break;
    Sleep(kHorizonPollMs, WaitEvent::kFlushDelay);
  }
  AsTopLevelStatement([&] {
    Pg([&] {
      auto* statement = makeNode(VacuumStmt);
      statement->is_vacuumcmd = true;
      statement->options = lappend(NIL, makeDefElem(pstrdup("skip_locked"), nullptr, -1));
      for (const Oid table : tables)
        statement->rels = lappend(statement->rels, makeVacuumRelation(nullptr, table, NIL));
      ExecVacuum(make_parsestate(nullptr), statement, /*isTopLevel=*/true);
    });
  });
}

void GiveBackHeapSpace(Oid relid, const std::function<void(long)>& after_step) {
  std::optional<Packer> packer;
  WithTieredTable(relid, [&](Relation table) {
    if (IsWorthPacking(table)) packer.emplace(HeapBlocks(table));
  });
  if (!packer) return;
  while (!packer->is_done()) {
    const TimestampTz start = GetCurrentTimestamp();
    if (!WithTieredTable(relid, [&](Relation table) { packer->Step(table); })) return;
    after_step(TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()));
  }
  VacuumAfterRemovals({relid}, kPackedHorizonWaitMs);
}

}  // namespace firn
