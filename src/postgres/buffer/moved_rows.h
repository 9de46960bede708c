#pragma once

#include <optional>

#include "postgres/buffer/buffer_heap.h"
#include "postgres/catalog/row_marks.h"

// A row may leave its heap tuple without changing: for a file in a flush, or for another tuple when tiering packs the
// heap or brings rows back. To heap the old tuple is deleted, so kFlushed marks tell those who read it where the row
// went.
namespace firn {

// A Place in no file that stands for a tuple of the table's heap.
inline constexpr protocol::FileId kHeapFile = 1;
inline Place PlaceInHeap(const ItemPointerData& tid) { return {kHeapFile, HeapRow::Number(tid)}; }
inline bool IsInHeap(Place place) { return place.file == kHeapFile; }

// Writes those marks.
class MovedRows {
 public:
  explicit MovedRows(RowMarks& marks) : marks_(marks) {}

  // `copy` is empty for an anchor that was removed as unused.
  void Note(HeapRow row, Place copy, CommandId command);
  void Finish(CommandId command);

 private:
  RowMarks& marks_;
  std::optional<RowMark> run_;  // Removed rows whose mark is yet to be written.
};

// Where the row of a removed tuple went, or a place in no file for an unused anchor. Nothing if it was really removed.
std::optional<Place> FindFlushed(Oid relid, const TupleState& tuple);
// The inverse: the removed tuple whose row has moved to `copy`, be it an anchor, unless it has been pruned.
std::optional<TupleState> FindOriginal(Relation table, Place copy, Snapshot snapshot);

// For a SERIALIZABLE read of a table that is tiered in place. Heap's scans find the transactions that are changing its
// rows, but not those that change a row in a file, or one that has moved since `snapshot`. This does.
void NoteSerializableRead(Relation table, Snapshot snapshot);

}  // namespace firn
