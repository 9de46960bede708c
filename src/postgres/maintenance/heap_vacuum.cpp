#include "postgres/maintenance/heap_vacuum.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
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
constexpr int kMostPackingRounds = 3;
constexpr int kBusyRowTries = 20;
constexpr long kBusyRowPauseMs = 10;
constexpr BlockNumber kSampledBlocks = 3000;
// Less of a page may be too little for any of its rows.
constexpr double kLeastUsableShare = 0.25;
// Room for what the application writes meanwhile.
constexpr double kSpareShare = 0.05;
constexpr BlockNumber kSpareBlocks = 2;
// New rows use a smaller share soon enough.
constexpr double kLeastFreedShare = 0.15;
constexpr BlockNumber kLeastFreedBlocks = 8;

// The space that the fill factor keeps free in each page.
Size ReservedSpace(Relation table) { return RelationGetTargetPageFreeSpace(table, HEAP_DEFAULT_FILLFACTOR); }

Size FreeSpaceOf(Relation table, BlockNumber block) {
  CheckForInterrupts();
  return Pg([&] {
    const ::Buffer buffer = ReadBuffer(table, block);
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    const Size free = PageIsNew(BufferGetPage(buffer)) ? MaxHeapTupleSize : PageGetHeapFreeSpace(BufferGetPage(buffer));
    UnlockReleaseBuffer(buffer);
    return free;
  });
}

// How many pages the rows would fill, by a sample.
double BlocksInUse(Relation table, BlockNumber blocks) {
  const Size reserved = ReservedSpace(table);
  double used = 0;
  double sampled = 0;
  for (BlockNumber block = 0; block < blocks; block += blocks / kSampledBlocks + 1, ++sampled) {
    const Size free = std::max(FreeSpaceOf(table, block), reserved);
    const double share = static_cast<double>(free - reserved) / static_cast<double>(MaxHeapTupleSize - reserved);
    used += share < kLeastUsableShare ? 1 : 1 - share;
  }
  return sampled > 0 ? blocks * used / sampled : 0;
}

// Empties the heap's tail, by moving its rows to the first pages that have room.
class Packer {
 public:
  // Nothing if too little would be gained.
  static std::optional<Packer> For(Relation table) {
    const BlockNumber blocks = HeapBlocks(table);
    const auto tail = static_cast<BlockNumber>(BlocksInUse(table, blocks) * (1 + kSpareShare)) + kSpareBlocks;
    const bool is_worth_it = blocks > tail + kLeastFreedBlocks && blocks - tail > blocks * kLeastFreedShare;
    return is_worth_it ? std::optional(Packer(tail, blocks)) : std::nullopt;
  }

  bool is_done() const { return end_ <= tail_ || target_ >= tail_; }

  // Keeps the application's new rows and versions out of the tail, or it would never be empty.
  void CloseTail(Relation table) const {
    for (BlockNumber block = tail_; block < end_; ++block) Pg(RecordPageWithFreeSpace, table, block, Size{0});
    Pg(FreeSpaceMapVacuum, table);
    Pg(CacheInvalidateRelcache, table);  // Each backend forgets the page that it was filling.
  }

  // For what VACUUM could not cut off.
  void OpenTail(Relation table) const {
    for (BlockNumber block = tail_, end = HeapBlocks(table); block < end; ++block)
      Pg(RecordPageWithFreeSpace, table, block, FreeSpaceOf(table, block));
    Pg(FreeSpaceMapVacuum, table);
  }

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
      if (!TryToDelete(table, row, command, /*wait=*/false)) {
        busy_blocks_.insert(ItemPointerGetBlockNumber(&tuple->t_self));
        return true;
      }
      HeapTuple copy = Pg(heap_copytuple, tuple);
      Pg([&] { RelationSetTargetBlock(table, target_); });
      moved.Note(row, PlaceInHeap(heap.Insert(copy, command)), command);
      heap_freetuple(copy);
      return true;
    };
    for (const BlockNumber block : std::exchange(busy_blocks_, {}))
      ScanHeap(table, now.get(), HeapScan::kRows, move, block, block + 1);
    for (; !is_done() && !TimestampDifferenceExceeds(start, GetCurrentTimestamp(), kPackingStepMs); --end_)
      ScanHeap(table, now.get(), HeapScan::kRows, move, end_ - 1, end_);
    moved.Finish(command);
  }

  // Whether a row was in use, and the next step is to try its page again.
  bool has_busy_rows() const { return !busy_blocks_.empty(); }

 private:
  Packer(BlockNumber tail, BlockNumber blocks) : tail_(tail), end_(blocks) {}

  // Advances `target_` to a page with room for a tuple of that size.
  bool FindRoom(Relation table, Size bytes) {
    // As in heap, a tuple that is too large to leave the reserve goes to a page that is nearly empty.
    const Size needed =
        std::min<Size>(MAXALIGN(bytes) + ReservedSpace(table), std::max<Size>(MAXALIGN(bytes), BLCKSZ * 7 / 8));
    for (; target_ < tail_; ++target_) {
      const Size free = FreeSpaceOf(table, target_);
      if (free >= needed) return true;
      Pg(RecordPageWithFreeSpace, table, target_, free);
    }
    return false;
  }

  BlockNumber tail_;  // Its first page.
  BlockNumber end_;   // Of the pages that have not been emptied.
  BlockNumber target_ = 0;
  std::set<BlockNumber> busy_blocks_;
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

void VacuumAfterRemovals(const std::vector<Oid>& tables, int wait_ms, VacuumOption option) {
  const TransactionId removed = XidFromFullTransactionId(ReadNextFullTransactionId());
  for (long waited = 0; waited < wait_ms; waited += kHorizonPollMs) {
    if (!TransactionIdPrecedes(Pg(GetOldestNonRemovableTransactionId, Relation{}), removed)) break;
    Sleep(kHorizonPollMs, WaitEvent::kFlushDelay);
  }
  AsTopLevelStatement([&] {
    Pg([&] {
      auto* statement = makeNode(VacuumStmt);
      statement->is_vacuumcmd = true;
      const char* name = option == VacuumOption::kSkipLocked ? "skip_locked" : "index_cleanup";
      statement->options =
          lappend(NIL, makeDefElem(pstrdup(name), reinterpret_cast<Node*>(makeString(pstrdup("on"))), -1));
      for (const Oid table : tables)
        statement->rels = lappend(statement->rels, makeVacuumRelation(nullptr, table, NIL));
      ExecVacuum(make_parsestate(nullptr), statement, /*isTopLevel=*/true);
    });
  });
}

void GiveBackHeapSpace(Oid relid, const std::function<void(long)>& after_step) {
  // A row may yet land in the tail, or VACUUM may not get the lock that it needs to cut that off.
  for (int round = 0; round < kMostPackingRounds; ++round) {
    std::optional<Packer> packer;
    WithTieredTable(relid, [&](Relation table) {
      packer = Packer::For(table);
      if (packer) packer->CloseTail(table);
    });
    if (!packer) return;
    for (int tries = 0; !packer->is_done() || (packer->has_busy_rows() && ++tries < kBusyRowTries);) {
      const TimestampTz start = GetCurrentTimestamp();
      if (!WithTieredTable(relid, [&](Relation table) { packer->Step(table); })) return;
      after_step(TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()));
      if (packer->is_done() && packer->has_busy_rows()) Sleep(kBusyRowPauseMs, WaitEvent::kArchiveDelay);
    }
    VacuumAfterRemovals({relid}, kPackedHorizonWaitMs, VacuumOption::kIndexCleanup);
    WithTieredTable(relid, [&](Relation table) { packer->OpenTail(table); });
  }
}

}  // namespace firn
