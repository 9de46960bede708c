#pragma once

// A table's write buffer is its own main fork, used through heap's code. So buffered rows have heap's WAL, visibility
// and tuple locks.
//
// Beside rows it holds anchors. An anchor is a tuple that stands for a row in a file: locking, updating or deleting the
// anchor does that to the row. Every snapshot sees it, and no scan returns it. It has no values, unless the table is
// published: the WAL must then say which row has changed.

#include <functional>
#include <optional>

#include <utility>
#include "postgres/catalog/row_marks.h"
#include "postgres/pg/versions/heap.h"
#include "postgres/table/iceberg_table.h"

namespace firn {

// HasHeap for any relation, or one that is gone.
bool HasBuffer(const OpenRelation& table);

// Whether the TID of a row is that of a tuple in the heap. Those of rows in files are far past its end.
inline bool IsHeapTid(Relation table, const ItemPointerData& tid) {
  return HasHeap(table) && ItemPointerGetBlockNumberNoCheck(&tid) < BlockNumber{1} << 30;
}

// Heap's code asks the access method for the fork's size, while everybody else must get the size of the files. So each
// call of heap's code on an Iceberg table goes through AsHeap, in place of Pg.
inline int heap_calls = 0;

template <class... Arguments>
auto AsHeap(auto function, Arguments... arguments) {
  ++heap_calls;
  const AtExit leave([] { --heap_calls; });
  return Pg(function, arguments...);
}

inline const TableAmRoutine& Heap() { return *GetHeapamTableAmRoutine(); }

// Keeps what is not the user's doing out of the table's counters in pg_stat_all_tables.
class Uncounted {
 public:
  explicit Uncounted(Relation table);
  Uncounted(const Uncounted&) = delete;
  Uncounted& operator=(const Uncounted&) = delete;
  ~Uncounted();

 private:
  Relation table_;
  PgStat_TableStatus* counters_;
  bool was_enabled_;
};

// While this lives, the WAL does not say which rows are deleted from the table, so pgoutput leaves those changes out.
class UnpublishedDeletes {
 public:
  explicit UnpublishedDeletes(Relation table)
      : table_(table), identity_(std::exchange(table->rd_rel->relreplident, REPLICA_IDENTITY_NOTHING)) {}
  UnpublishedDeletes(const UnpublishedDeletes&) = delete;
  UnpublishedDeletes& operator=(const UnpublishedDeletes&) = delete;
  ~UnpublishedDeletes() { table_->rd_rel->relreplident = identity_; }

 private:
  Relation table_;
  char identity_;
};

BlockNumber HeapBlocks(Relation table);

// Of a locked page. Its `t_data` is null if no tuple is stored there.
HeapTupleData TupleAt(Relation table, ::Buffer buffer, OffsetNumber offset);

bool IsAnchor(const HeapTupleData& tuple);
// `values` may be null. Unless it `outlasts_abort`, only this transaction can use the anchor.
HeapRow InsertAnchor(Relation table, HeapTuple values, bool outlasts_abort = true);

// heap_update compares the old tuple's values with the new one's, to choose the lock and to spare the indexes. An
// anchor may have no values, and has no index entries. While this lives, heap takes all indexed columns for changed,
// and the key for changed only with `changes_key`.
class UpdateOfAnchor {
 public:
  UpdateOfAnchor(Relation table, bool changes_key);
  UpdateOfAnchor(const UpdateOfAnchor&) = delete;
  UpdateOfAnchor& operator=(const UpdateOfAnchor&) = delete;
  ~UpdateOfAnchor() { ForgetIndexedColumnsOf(table_); }

 private:
  Relation table_;
};

enum class HeapScan : uint8_t {
  kQuery,   // Rows only. At SERIALIZABLE, others' changes are conflicts.
  kRows,    // Rows only.
  kTuples,  // Anchors too.
};

// Visits what `snapshot` sees, in the order of the TIDs, until `visit` returns false. A tuple lasts only that long.
void ScanHeap(Relation table, Snapshot snapshot, HeapScan kind, const std::function<bool(HeapTuple)>& visit,
              BlockNumber first = 0, BlockNumber end = InvalidBlockNumber);

int64_t CountBufferedRows(Relation table, Snapshot snapshot);
bool HasBufferedRow(Relation table, Snapshot snapshot);
// Whether any tuple is left, be it dead or not yet committed.
bool HasAnyTuple(Relation table);

// A copy of the tuple, whoever sees it, in the current memory context. Null if it has been pruned.
HeapTuple CopyTuple(Relation table, ItemPointerData tid);

// For an index entry: a copy of the next row in the HOT chain at `tid` that `snapshot` sees, or null. It sets `tid` to
// that row's, and `all_dead`, if given, as heap's own fetch does. It reads no catalog.
HeapTuple SearchHotChain(Relation table, ItemPointer tid, Snapshot snapshot, bool is_first_call, bool* all_dead);

struct TupleState {
  HeapRow row;
  bool is_anchor = false;
  bool has_values = false;
  bool is_visible = false;
  TransactionId remover = InvalidTransactionId;  // That has deleted or updated it: committed, or this transaction.
  std::optional<ItemPointerData> successor;      // The version that `remover` has made in this table.
};

// Nothing if the tuple has been pruned.
std::optional<TupleState> Inspect(Relation table, ItemPointerData tid, Snapshot snapshot);
// The same, and also if another tuple has taken the row's TID.
std::optional<TupleState> Inspect(Relation table, HeapRow row, Snapshot snapshot);

// For SERIALIZABLE: the reader under `snapshot` has not seen what another transaction is doing to this tuple.
void NoteConflictWithRemover(Relation table, ItemPointerData tid, Snapshot snapshot);

// Deletes a tuple whose row only moves, so subscribers get nothing. Returns false if somebody has changed it, or
// without `wait` has locked it.
bool TryToDelete(Relation table, HeapRow row, CommandId command, bool wait);

// Reads heap tuples, as a slot.
class TupleSlot {
 public:
  explicit TupleSlot(TupleDesc attributes);

  TupleTableSlot* Holding(HeapTuple tuple) const { return ExecStoreHeapTuple(tuple, slot_, /*shouldFree=*/false); }

 private:
  OwnedContext memory_;
  TupleTableSlot* slot_ = nullptr;
};

}  // namespace firn
