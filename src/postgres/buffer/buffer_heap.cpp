#include "postgres/buffer/buffer_heap.h"

#include <algorithm>
#include <array>

#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

// A bit of t_infomask2 that PostgreSQL leaves free. It is logged with the tuple, and a new version does not inherit it.
constexpr uint16 kAnchorFlag = 0x0800;
static_assert((kAnchorFlag & (HEAP_NATTS_MASK | HEAP2_XACT_MASK)) == 0);

// The tuples stay where they are for as long as the page is pinned. Call it through Pg.
void FindVisible(Relation table, ::Buffer buffer, Snapshot snapshot, HeapScan kind, std::vector<HeapTupleData>& found) {
  heap_page_prune_opt(table, buffer);
  LockBuffer(buffer, BUFFER_LOCK_SHARE);
  const bool tracks_conflicts = kind == HeapScan::kQuery && CheckForSerializableConflictOutNeeded(table, snapshot);
  const OffsetNumber last = PageGetMaxOffsetNumber(BufferGetPage(buffer));
  for (OffsetNumber offset = FirstOffsetNumber; offset <= last; ++offset) {
    HeapTupleData tuple = TupleAt(table, buffer, offset);
    if (tuple.t_data == nullptr) continue;
    const bool is_visible = HeapTupleSatisfiesVisibility(&tuple, snapshot, buffer);
    if (tracks_conflicts) HeapCheckForSerializableConflictOut(is_visible, table, &tuple, buffer, snapshot);
    if (is_visible && (kind == HeapScan::kTuples || !IsAnchor(tuple))) found.push_back(tuple);
  }
  LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}

bool SeesAny(Relation table, Snapshot snapshot, HeapScan kind) {
  bool found = false;
  ScanHeap(table, snapshot, kind, [&](HeapTuple) { return !(found = true); });
  return found;
}

// Calls `read(tuple, buffer)` under the page's lock, unless the tuple is gone.
void WithTuple(Relation table, ItemPointerData tid, const auto& read) {
  // VACUUM may have cut off the page of a tuple that was pruned. The cached size saves a system call.
  const BlockNumber block = ItemPointerGetBlockNumber(&tid);
  const BlockNumber target = RelationGetTargetBlock(table);
  if ((target == InvalidBlockNumber || block > target) && block >= HeapBlocks(table)) return;
  Pg([&] {
    const ::Buffer buffer = ReadBuffer(table, block);
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    HeapTupleData tuple = TupleAt(table, buffer, ItemPointerGetOffsetNumber(&tid));
    if (tuple.t_data != nullptr) read(tuple, buffer);
    UnlockReleaseBuffer(buffer);
  });
}

// Call it through Pg.
TransactionId RemoverOf(HeapTupleHeader header) {
  if (HeapTupleHeaderIsOnlyLocked(header)) return InvalidTransactionId;
  const TransactionId remover = HeapTupleHeaderGetUpdateXid(header);
  if (TransactionIdIsCurrentTransactionId(remover)) return remover;
  return !TransactionIdIsInProgress(remover) && TransactionIdDidCommit(remover) ? remover : InvalidTransactionId;
}

}  // namespace

bool HasBuffer(const OpenRelation& table) { return table && IsIceberg(table.get()) && HasHeap(table.get()); }

Uncounted::Uncounted(Relation table)
    : table_(table),
      counters_(std::exchange(table->pgstat_info, nullptr)),
      was_enabled_(std::exchange(table->pgstat_enabled, false)) {}

Uncounted::~Uncounted() {
  table_->pgstat_info = counters_;
  table_->pgstat_enabled = was_enabled_;
}

BlockNumber HeapBlocks(Relation table) {
  return Pg([&] { return smgrnblocks(RelationGetSmgr(table), MAIN_FORKNUM); });
}

HeapTupleData TupleAt(Relation table, ::Buffer buffer, OffsetNumber offset) {
  Page page = BufferGetPage(buffer);
  HeapTupleData tuple{.t_tableOid = RelationGetRelid(table)};
  if (offset < FirstOffsetNumber || offset > PageGetMaxOffsetNumber(page)) return tuple;
  ItemId item = PageGetItemId(page, offset);
  if (!ItemIdIsNormal(item)) return tuple;
  tuple.t_data = reinterpret_cast<HeapTupleHeader>(PageGetItem(page, item));
  tuple.t_len = ItemIdGetLength(item);
  ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), offset);
  return tuple;
}

bool IsAnchor(const HeapTupleData& tuple) { return (tuple.t_data->t_infomask2 & kAnchorFlag) != 0; }

HeapRow InsertAnchor(Relation table, HeapTuple values, bool outlasts_abort) {
  alignas(MAXIMUM_ALIGNOF) std::array<char, MAXALIGN(SizeofHeapTupleHeader)> header{};
  HeapTupleData bare{.t_len = header.size(), .t_data = reinterpret_cast<HeapTupleHeader>(header.data())};
  bare.t_data->t_hoff = header.size();
  HeapTuple tuple = values != nullptr ? values : &bare;
  ItemPointerSetInvalid(&tuple->t_data->t_ctid);
  tuple->t_data->t_infomask2 |= kAnchorFlag;
  const Uncounted uncounted(table);
  AsHeap(heap_insert, table, tuple, FirstCommandId, HEAP_INSERT_NO_LOGICAL | (outlasts_abort ? HEAP_INSERT_FROZEN : 0),
         BulkInsertState{});
  return HeapRow::Of(*tuple);
}

// A whole row always counts as changed, and tableoid never does.
UpdateOfAnchor::UpdateOfAnchor(Relation table, bool changes_key) : table_(table) {
  Pg(RelationGetIndexAttrBitmap, table, INDEX_ATTR_BITMAP_KEY);
  const InContext scope(CacheMemoryContext);
  const auto replace = [](Bitmapset*& columns, int attnum) {
    bms_free(std::exchange(columns, Pg(bms_make_singleton, attnum - FirstLowInvalidHeapAttributeNumber)));
  };
  replace(HotBlockingColumnsOf(table), InvalidAttrNumber);
  replace(table->rd_keyattr, changes_key ? InvalidAttrNumber : TableOidAttributeNumber);
}

void ScanHeap(Relation table, Snapshot snapshot, HeapScan kind, const std::function<bool(HeapTuple)>& visit,
              BlockNumber first, BlockNumber end) {
  std::vector<HeapTupleData> tuples;
  tuples.reserve(MaxHeapTuplesPerPage);
  bool goes_on = true;
  end = std::min(end, HeapBlocks(table));
  for (BlockNumber block = first; block < end && goes_on; ++block) {
    CheckForInterrupts();
    tuples.clear();
    const ::Buffer buffer = Pg([&] {
      const ::Buffer read = ReadBuffer(table, block);
      FindVisible(table, read, snapshot, kind, tuples);
      return read;
    });
    goes_on = std::ranges::all_of(tuples, [&](HeapTupleData& tuple) { return visit(&tuple); });
    ReleaseBuffer(buffer);  // After an error, the abort does that.
  }
}

int64_t CountBufferedRows(Relation table, Snapshot snapshot) {
  int64_t rows = 0;
  ScanHeap(table, snapshot, HeapScan::kRows, [&](HeapTuple) { return ++rows > 0; });
  return rows;
}

bool HasBufferedRow(Relation table, Snapshot snapshot) { return SeesAny(table, snapshot, HeapScan::kRows); }

bool HasAnyTuple(Relation table) { return SeesAny(table, SnapshotAny, HeapScan::kTuples); }

HeapTuple CopyTuple(Relation table, ItemPointerData tid) {
  HeapTuple copy = nullptr;
  WithTuple(table, tid, [&](HeapTupleData& tuple, ::Buffer) { copy = heap_copytuple(&tuple); });
  return copy;
}

HeapTuple SearchHotChain(Relation table, ItemPointer tid, Snapshot snapshot, bool is_first_call, bool* all_dead) {
  return Pg([&] {
    const ::Buffer buffer = ReadBuffer(table, ItemPointerGetBlockNumber(tid));
    if (is_first_call) heap_page_prune_opt(table, buffer);
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    HeapTupleData tuple;
    bool found = heap_hot_search_buffer(tid, table, buffer, snapshot, &tuple, all_dead, is_first_call);
    // An anchor that was updated while the table had no index starts a chain.
    if (found && IsAnchor(tuple)) found = heap_hot_search_buffer(tid, table, buffer, snapshot, &tuple, nullptr, false);
    HeapTuple copy = found ? heap_copytuple(&tuple) : nullptr;
    UnlockReleaseBuffer(buffer);
    return copy;
  });
}

std::optional<TupleState> Inspect(Relation table, ItemPointerData tid, Snapshot snapshot) {
  std::optional<TupleState> state;
  WithTuple(table, tid, [&](HeapTupleData& tuple, ::Buffer buffer) {
    state = {HeapRow::Of(tuple), IsAnchor(tuple), HeapTupleHeaderGetNatts(tuple.t_data) > 0,
             HeapTupleSatisfiesVisibility(&tuple, snapshot, buffer), RemoverOf(tuple.t_data)};
    ItemPointer next = &tuple.t_data->t_ctid;
    if (TransactionIdIsValid(state->remover) && !ItemPointerIndicatesMovedPartitions(next) &&
        !ItemPointerEquals(next, &tid))
      state->successor = *next;
  });
  return state;
}

std::optional<TupleState> Inspect(Relation table, HeapRow row, Snapshot snapshot) {
  const std::optional<TupleState> state = Inspect(table, row.tid(), snapshot);
  return state && state->row == row ? state : std::nullopt;
}

void NoteConflictWithRemover(Relation table, ItemPointerData tid, Snapshot snapshot) {
  WithTuple(table, tid, [&](HeapTupleData& tuple, ::Buffer buffer) {
    const TransactionId remover = RemoverOf(tuple.t_data);
    if (!TransactionIdIsValid(remover) || XidInMVCCSnapshot(remover, snapshot))
      HeapCheckForSerializableConflictOut(/*visible=*/true, table, &tuple, buffer, snapshot);
  });
}

bool TryToDelete(Relation table, HeapRow row, CommandId command, bool wait) {
  ItemPointerData tid = row.tid();
  TM_FailureData failure;
  const Uncounted uncounted(table);
  const UnpublishedDeletes unpublished(table);
  return AsHeap(heap_delete, table, &tid, command, InvalidSnapshot, wait, &failure, /*changingPart=*/false) == TM_Ok;
}

TupleSlot::TupleSlot(TupleDesc attributes) {
  const InContext scope(memory_.get());
  slot_ = Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopyConstr, attributes), &TTSOpsHeapTuple);
}

}  // namespace firn
