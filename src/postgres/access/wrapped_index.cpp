#include "postgres/access/wrapped_index.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "postgres/access/apply_worker.h"
#include "postgres/access/heap_scans.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/keys/key_search.h"
#include "postgres/keys/unique_insert.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/row_codec.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// A B-tree asks for rows while it has a page locked, and only to learn whether they are live. No catalog may be read.
bool is_inside_insert = false;

struct {
  Oid table;
  ItemPointerData tid;
} row_with_kept_keys;

// It jumps on an error.
const IndexAmRoutine& OwnRoutineOf(Relation index) {
  static std::map<Oid, IndexAmRoutine> routines;
  if (const auto found = routines.find(index->rd_amhandler); found != routines.end()) return found->second;
  const IndexAmRoutine* routine = GetIndexAmRoutine(index->rd_amhandler);
  return routines[index->rd_amhandler] = *routine;
}

// The relcache entry may outlive its table's change to heap.
bool InsertEntry(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation table, IndexUniqueCheck check,
                 bool is_unchanged, IndexInfo* info) {
  if (IsIceberg(table) && !IsHeapTid(table, *tid)) return true;
  const auto own_insert = OwnRoutineOf(index).aminsert;
  if (!IsIceberg(table)) return own_insert(index, values, nulls, tid, table, check, is_unchanged, info);
  return Enter([&] {
    const auto insert = [&] {
      const AtExit leave([outer = std::exchange(is_inside_insert, true)] { is_inside_insert = outer; });
      return Pg(own_insert, index, values, nulls, tid, table, check, is_unchanged, info);
    };
    // A deferrable key may have been a duplicate before, and its check is then due for the new version.
    const bool keeps_key = check == UNIQUE_CHECK_YES && row_with_kept_keys.table == RelationGetRelid(table) &&
                           ItemPointerEquals(&row_with_kept_keys.tid, tid);
    if (check == UNIQUE_CHECK_NO || keeps_key) return insert();
    KeyValues entry;
    std::copy_n(values, IndexRelationGetNumberOfAttributes(index), entry.values.begin());
    std::copy_n(nulls, IndexRelationGetNumberOfAttributes(index), entry.nulls.begin());
    return InsertUniqueEntry(table, index, entry, check, insert);
  });
}

// A scan under a dirty snapshot: the index's own entries, then the files. A row may move between the two while it runs.
// So it reads the index again if it has passed a row that was removed from a file, and starts over after a flush.
class DirtyScan {
 public:
  explicit DirtyScan(IndexScanDesc scan) : scan_(scan) {
    const SharedLayout layout = LayoutForRows(scan->heapRelation);
    if (!BranchOf(*layout).empty()) {
      throw Error(sqlstate::kFeatureNotSupported, "ON CONFLICT is not supported on branch " + Quoted(layout->branch),
                  "Only main has a write buffer, whose index finds conflicts.", "Use MERGE, or RESET firn.branch.");
    }
    if (!UsesBuffer(*layout)) BeginRowSearch(scan->heapRelation, scan->xs_snapshot);
    Start();
  }

  bool Next(ScanDirection direction) {
    match.reset();
    while (true) {
      if (step_ != Step::kFiles && Pg([&] { return OwnRoutineOf(scan_->indexRelation).amgettuple(scan_, direction); }))
        return true;
      if (step_ != Step::kIndexAgain) {
        step_ = Step::kFiles;
        match = search_->Next();
        if (match) break;
      }
      const bool reads_again = step_ == Step::kFiles && search_->has_passed_row();
      if (!reads_again && search_->IsCurrent()) return false;
      Pg([&] { scan_->indexRelation->rd_indam->amrescan(scan_, nullptr, 0, nullptr, 0); });
      step_ = Step::kIndexAgain;
      if (!reads_again) Start();
    }
    scan_->xs_heaptid = match->row->tts_tid;
    scan_->xs_recheck = false;
    return true;
  }

  std::optional<KeySearch::Match> match;  // Set if the last entry stands for a row in a file.

 private:
  enum class Step : uint8_t { kIndex, kFiles, kIndexAgain };

  void Start() {
    step_ = Step::kIndex;
    search_ = std::make_unique<KeySearch>(scan_->heapRelation, scan_->indexRelation,
                                          std::span(scan_->keyData, scan_->numberOfKeys), KeySearch::Wants::kWholeRows);
  }

  IndexScanDesc scan_;
  Step step_ = Step::kIndex;
  std::unique_ptr<KeySearch> search_;
};

struct IndexFetch {
  IndexFetchHeapData heap;
  MemoryContext memory;  // Owns `dirty_scan`. Null until that is needed.
  DirtyScan* dirty_scan;
};

IndexFetch& FetchOf(IndexFetchTableData* base) { return *reinterpret_cast<IndexFetch*>(base); }

bool NextEntry(IndexScanDesc scan, ScanDirection direction) {
  if (scan->heapRelation == nullptr || !IsIceberg(scan->heapRelation) ||
      scan->xs_snapshot->snapshot_type != SNAPSHOT_DIRTY)
    return OwnRoutineOf(scan->indexRelation).amgettuple(scan, direction);
  IndexFetch& fetch = FetchOf(scan->xs_heapfetch);
  if (fetch.memory == nullptr)
    fetch.memory = AllocSetContextCreate(GetMemoryChunkContext(&fetch), "pg_firn key search", ALLOCSET_SMALL_SIZES);
  return Enter([&] {
    if (fetch.dirty_scan == nullptr) fetch.dirty_scan = GiveTo(fetch.memory, std::make_unique<DirtyScan>(scan));
    if (fetch.dirty_scan->Next(direction)) return true;
    if (!scan->indexRelation->rd_index->indisunique) WarnOfMissingRow(scan->heapRelation);
    return false;
  });
}

IndexFetchTableData* BeginFetch(Relation table) {
  if (!is_inside_insert) Enter([&] { WrapIndexes(table); });
  auto* fetch = static_cast<IndexFetch*>(palloc0(sizeof(IndexFetch)));
  fetch->heap.xs_base.rel = table;
  return &fetch->heap.xs_base;
}

void ResetFetch(IndexFetchTableData* base) {
  IndexFetch& fetch = FetchOf(base);
  if (fetch.memory != nullptr) MemoryContextDelete(fetch.memory);
  Heap().index_fetch_reset(base);
  fetch = {fetch.heap};
}

// The check of a deferred key fetches its row, and only then opens the index. Waiting for that lock could reset the
// index's relcache entry, so it is taken here.
void PrepareDeferredCheck(Relation table) {
  const auto indexes = IndexesOf(table);
  for (const IndexKey& key : indexes->all) Pg(LockRelationOid, key.id, RowExclusiveLock);
  WrapIndexes(table);
}

bool FetchByEntry(IndexFetchTableData* base, ItemPointer tid, Snapshot snapshot, TupleTableSlot* slot, bool* call_again,
                  bool* all_dead) {
  if (IsMVCCSnapshot(snapshot)) return FetchHeapRow(base, tid, snapshot, slot, call_again, all_dead);
  return Enter([&] {
    Relation table = base->rel;
    if (const DirtyScan* scan = FetchOf(base).dirty_scan; scan != nullptr && scan->match) {
      Pg(ExecCopySlot, slot, scan->match->row);
      slot->tts_tid = *tid;
      slot->tts_tableOid = RelationGetRelid(table);
      snapshot->xmin = InvalidTransactionId;
      snapshot->xmax = scan->match->remover;
      snapshot->speculativeToken = 0;
      *call_again = false;
      return true;
    }
    HeapTuple tuple = SearchHotChain(table, tid, snapshot, /*is_first_call=*/!*call_again, all_dead);
    *call_again = tuple != nullptr;
    if (tuple == nullptr) return false;
    if (!is_inside_insert) {
      StoreBufferedRow(*LayoutForRows(table), tuple, slot);
      Pg(ExecMaterializeSlot, slot);
      if (snapshot == SnapshotSelf) PrepareDeferredCheck(table);
    }
    heap_freetuple(tuple);
    return true;
  });
}

}  // namespace

void WrapIndexes(Relation table) {
  row_with_kept_keys.table = InvalidOid;
  if (!table->rd_rel->relhasindex || PeekAtIndexesOf(table).are_wrapped) return;
  // If an invalidation comes meanwhile, the cache has other TableIndexes afterwards.
  for (auto indexes = IndexesOf(table); !indexes->are_wrapped; indexes = IndexesOf(table)) {
    for (const IndexKey& key : indexes->all) {
      Relation index = Pg(index_open, key.id, AccessShareLock);
      index->rd_indam->aminsert = InsertEntry;
      if (index->rd_indam->amgettuple != nullptr) index->rd_indam->amgettuple = NextEntry;
      Pg(index_close, index, AccessShareLock);
    }
    indexes->are_wrapped = true;
  }
}

void NoteKeepsKeys(const TupleTableSlot* row) { row_with_kept_keys = {row->tts_tableOid, row->tts_tid}; }

void AddIndexFetchCallbacks(TableAmRoutine& routine) {
  routine.index_fetch_begin = BeginFetch;
  routine.index_fetch_reset = ResetFetch;
  routine.index_fetch_end = [](IndexFetchTableData* base) {
    ResetFetch(base);
    pfree(base);
  };
  routine.index_fetch_tuple = FetchByEntry;
  routine.index_delete_tuples = Heap().index_delete_tuples;
}

}  // namespace firn
