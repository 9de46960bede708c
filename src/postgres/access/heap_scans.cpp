#include "postgres/access/heap_scans.h"

#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_reads.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/table/layout.h"

namespace firn {
namespace {

TableAmRoutine whole_table;

bool ReadsHeapOnly(uint32 flags) { return (flags & (SO_TYPE_TIDRANGESCAN | SO_TYPE_BITMAPSCAN)) != 0; }

// Heap's code can fill only a slot of its own kind, and the table's are virtual. `fetch` is given one for the moment,
// and its scan keeps the row's page pinned until the next call.
enum class Fetched : uint8_t { kNothing, kRow, kNoRow };
Fetched FetchInto(TupleTableSlot* slot, Relation table, Snapshot snapshot, const auto& fetch) {
  BufferHeapTupleTableSlot held{
      .base = {.base = {.type = T_TupleTableSlot, .tts_flags = TTS_FLAG_EMPTY, .tts_ops = &TTSOpsBufferHeapTuple}}};
  ExecClearTuple(slot);
  if (!fetch(&held.base.base)) return Fetched::kNothing;
  HeapTupleData tuple = *held.base.tuple;
  ExecClearTuple(&held.base.base);
  if (IsAnchor(tuple) || IsHidden(table, tuple, snapshot)) return Fetched::kNoRow;
  heap_deform_tuple(&tuple, slot->tts_tupleDescriptor, slot->tts_values, slot->tts_isnull);
  ExecStoreVirtualTuple(slot);
  slot->tts_tid = tuple.t_self;
  slot->tts_tableOid = RelationGetRelid(table);
  return Fetched::kRow;
}

bool NextHeapRow(TableScanDesc scan, TupleTableSlot* slot, const auto& next) {
  // The heap's size is never given as 0, so a BRIN index may name a page that is not there.
  if (reinterpret_cast<HeapScanDesc>(scan)->rs_nblocks == 0) return false;
  Fetched fetched = Fetched::kNoRow;
  while (fetched == Fetched::kNoRow) fetched = FetchInto(slot, scan->rs_rd, scan->rs_snapshot, next);
  return fetched == Fetched::kRow;
}

// scan_bitmap_next_tuple, whose other arguments differ between versions.
template <class... Rest>
void SetBitmapCallback(bool (*&callback)(TableScanDesc, TupleTableSlot*, Rest...)) {
  callback = [](TableScanDesc scan, TupleTableSlot* slot, Rest... rest) {
    return NextHeapRow(scan, slot, [&](auto* held) { return Heap().scan_bitmap_next_tuple(scan, held, rest...); });
  };
}

template <class Page>
void SetBitmapCallback(bool (*&callback)(TableScanDesc, Page*, TupleTableSlot*)) {
  callback = [](TableScanDesc scan, Page* page, TupleTableSlot* slot) {
    return NextHeapRow(scan, slot, [&](auto* held) { return Heap().scan_bitmap_next_tuple(scan, page, held); });
  };
}

TableScanDesc BeginAnyScan(Relation table, Snapshot snapshot, int key_count, ScanKeyData* keys,
                           ParallelTableScanDesc parallel, uint32 flags) {
  if (!ReadsHeapOnly(flags)) return whole_table.scan_begin(table, snapshot, key_count, keys, parallel, flags);
  return Enter([&] {
    if (!IsTiered(table))
      throw Error(sqlstate::kFeatureNotSupported, "Iceberg tables cannot be scanned by a bitmap or a range of ctid");
    return AsHeap(Heap().scan_begin, table, snapshot, key_count, keys, parallel, flags | kBitmapScanNeedsTuples);
  });
}

}  // namespace

void AddHeapScanCallbacks(TableAmRoutine& routine) {
  whole_table = routine;
  routine.scan_begin = BeginAnyScan;
  routine.scan_end = [](TableScanDesc scan) { (ReadsHeapOnly(scan->rs_flags) ? Heap() : whole_table).scan_end(scan); };
  routine.scan_rescan = [](TableScanDesc scan, ScanKeyData* keys, auto... settings) {
    if (!ReadsHeapOnly(scan->rs_flags)) return whole_table.scan_rescan(scan, keys, settings...);
    Enter([&] { AsHeap(Heap().scan_rescan, scan, keys, settings...); });
  };
  routine.scan_set_tidrange = Heap().scan_set_tidrange;
  routine.scan_getnextslot_tidrange = [](TableScanDesc scan, ScanDirection direction, TupleTableSlot* slot) {
    return NextHeapRow(scan, slot, [&](auto* held) { return Heap().scan_getnextslot_tidrange(scan, direction, held); });
  };
  UseHeapsBitmapPages(routine);
  SetBitmapCallback(routine.scan_bitmap_next_tuple);
}

bool FetchHeapRow(IndexFetchTableData* fetch, ItemPointer tid, Snapshot snapshot, TupleTableSlot* slot,
                  bool* call_again, bool* all_dead) {
  const auto by_entry = [&](auto* held) {
    return Heap().index_fetch_tuple(fetch, tid, snapshot, held, call_again, all_dead);
  };
  return FetchInto(slot, fetch->rel, snapshot, by_entry) == Fetched::kRow;
}

}  // namespace firn
