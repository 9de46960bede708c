#pragma once

// firn.row_marks: what a table with a write buffer knows about its rows in files. Those cannot be stamped with a
// transaction id as heap rows are, so each fact is a heap row here, and is as transactional. docs/buffer-internals.md
// says how the kinds work together.

#include <functional>
#include <vector>

#include "postgres/catalog/catalog_table.h"
#include "protocol/places.h"

namespace firn {

using protocol::Place;

// A tuple in a table's own heap. Its xmin tells it from a later one at the same TID.
struct HeapRow {
  static HeapRow Of(const HeapTupleData& tuple) {
    return {Number(tuple.t_self), HeapTupleHeaderGetRawXmin(tuple.t_data)};
  }
  // The numbers of one page's TIDs are consecutive.
  static int64_t Number(const ItemPointerData& tid);
  ItemPointerData tid() const;

  int64_t number = 0;
  TransactionId xmin = InvalidTransactionId;

  auto operator<=>(const HeapRow&) const = default;
};

struct RowMark {
  // These numbers are stored.
  enum class Kind : uint8_t {
    kTombstone = 1,  // The row at `place` was deleted or updated.
    kAnchor = 2,     // `row` stands for the row at `place`, and bears its locks.
    kForward = 3,    // The same, after a compaction has moved the row here. Its tombstone will name `other`.
    kCopy = 4,       // The row at `place` is a copy of `row`, which a flush could not remove. Only `row` counts.
    // A flush has removed `count` heap rows, and their copies start at `other`, or are nowhere for anchors. `place`
    // holds the flush's transaction id, and the number of the last of their TIDs. See buffer/moved_rows.h.
    kFlushed = 5,
    kReset = 6,  // The heap was replaced by an empty one, so older snapshots would miss rows.
  };

  // With more, a mark would be toasted.
  static constexpr size_t kMostPositions = 200;

  Place CopyAt(int64_t index) const {
    return {other.file, positions.empty() ? other.position + index : positions.at(index)};
  }

  Kind kind = Kind::kTombstone;
  Place place;
  Place other;
  HeapRow row;
  int32 count = 0;
  // For kFlushed, if the copies are not neighbours, as after a sort: the position of each in that file.
  std::vector<int64_t> positions;
  ItemPointerData self{};                               // Where the mark itself is, once it has been read.
  TransactionId running_writer = InvalidTransactionId;  // Set by a dirty snapshot, if the mark is not committed yet.
};

// The marks of one table. Reading them takes no predicate lock: SERIALIZABLE tracks the table itself.
class RowMarks {
 public:
  RowMarks(Oid relid, LOCKMODE lock);

  // False until the extension has been updated to 0.3. There are no marks then.
  bool exists() const { return static_cast<bool>(index_); }

  std::vector<RowMark> All(RowMark::Kind kind, Snapshot snapshot) const;
  // Those from `place` to the position `last` of the same file.
  std::vector<RowMark> At(RowMark::Kind kind, Place place, int64_t last, Snapshot snapshot) const;

  void Add(const RowMark& mark, CommandId command);
  // Every snapshot sees it at once, and it stays if the transaction aborts.
  void AddFrozen(const RowMark& mark);
  // Does nothing if another transaction has removed it, or is doing so.
  void Remove(const RowMark& mark, CommandId command);
  void RemoveAll();

 private:
  std::vector<RowMark> Find(std::span<ScanKeyData> keys, Snapshot snapshot) const;
  void Insert(const RowMark& mark, CommandId command, int options);

  const Oid relid_;
  const CatalogTable table_;
  const OpenRelation index_;
};

}  // namespace firn
