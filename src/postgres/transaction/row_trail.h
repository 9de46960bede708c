#pragma once

// In a table with a write buffer, every lock and change goes to a heap tuple: the row itself, or the anchor of a row in
// a file. So waits, lock modes and the chain of a row's versions are heap's own.
//
// But rows move without changing. A flush takes them from the heap to a file, a compaction from file to file, and
// tiering to another place in the heap, also while a statement is between reading a row and locking it. Heap would
// report such a row as deleted, and an update would be lost. A RowTrail follows it instead.

#include <functional>
#include <optional>
#include <set>

#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_use.h"

namespace firn {

// The way back, for a row that was found under a later snapshot: where `older` sees that same version. Both lists are
// empty if that is at `place` itself. Nothing if it does not see it, or if the engine has forgotten the way.
std::optional<EarlierCopies> TraceBack(Relation table, const TableLayout& layout, Place place, Snapshot older);

// A new tuple with the values of a row, be it in the heap or in a file.
HeapTuple ValuesOfRow(Relation table, ItemPointerData tid);

class RowTrail {
 public:
  // `tid` is of a heap row or a committed row in a file, and was read under `snapshot`.
  RowTrail(Relation table, const TableLayout& layout, ItemPointerData tid, Snapshot snapshot);

  // Calls `attempt` with the tuple that stands for the row, and again if that had moved. Like table_tuple_lock, it may
  // advance its argument to a later version. The caller holds the rows lock, if only for some rows.
  TM_Result Follow(const std::function<TM_Result(ItemPointer)>& attempt, TM_FailureData* failure);
  // Call it once an attempt has updated or deleted the tuple.
  void NoteRemoval(CommandId command) const;

  // Goes on to the version that `later` sees, and takes no lock. Returns false if it sees none.
  bool FindVersionSeenBy(Snapshot later);

  // Whether the tuple of the present attempt is an anchor.
  bool is_at_anchor() const { return anchor_.has_value(); }

  // The last version passed. Its TID leads to its values, which an anchor lacks.
  ItemPointerData version() const { return version_; }

 private:
  struct Anchor {
    HeapRow row;
    Place origin;  // Where it was made, which its tombstone names.
  };

  std::optional<Anchor> FindAnchor(const std::vector<Place>& copies) const;
  Anchor MakeAnchor(Place place, HeapTuple values) const;
  Anchor ProvideAnchor();
  // If that tuple was removed because its row has moved, goes on to the new place, and returns true.
  bool FollowFlush(const TupleState& tuple);
  std::optional<TupleState> EndOfChain(ItemPointerData tid) const;
  bool WasRemovedDirectly(TM_FailureData* failure) const;

  Relation table_;
  const TableLayout& layout_;
  Snapshot snapshot_;
  ItemPointerData version_;
  std::optional<Place> place_;  // Set while the row is in a file.
  std::optional<Anchor> anchor_;
  std::vector<Place> anchored_places_;  // Those that `anchor_` stands for.
  std::set<HeapRow> removed_anchors_;   // By flushes, as unused.
  EarlierCopies passed_;
};

}  // namespace firn
