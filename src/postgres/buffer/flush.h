#pragma once

// A flush makes an Iceberg version of what one snapshot sees: it copies every buffered row to files, and turns the
// tombstones into deletes. It then removes the heap rows that nobody has locked or changed. Any other stays, and its
// copy gets a mark. So the version is whole, and the flush waits for no row lock.

#include <optional>
#include <set>
#include <vector>

#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/moved_rows.h"
#include "postgres/client/write_stream.h"
#include "postgres/table/layout.h"

namespace firn {

// A table that is tiered in place keeps its heap rows in a flush. Only a flush that is given one of these takes some:
// it is one step of a pass over the heap.
struct DueRows {
  std::function<bool(TupleTableSlot*)> is_due;
  BlockNumber next_block = 0;  // The step advances it, to InvalidBlockNumber once the pass is complete.
  int64_t moved = 0;
};

// Whether the snapshot sees changes that the table's files lack.
bool HasUnflushedChanges(Relation table, Snapshot snapshot);
// The same for all that is committed now, and for any Iceberg table. The caller has it locked.
bool NeedsFlush(Oid relid);

// The buffer's part of a flush. The caller holds the commit lock from before `snapshot`,
// and commits the files between the two calls.
class Flush {
 public:
  Flush(Relation table, const TableLayout& layout, Snapshot snapshot, const MetadataPointer& pointer);

  // The files are durable, and the caller's to discard.
  std::vector<iceberg::DataFile> WriteRows(DueRows* due);
  // The rows to delete from the table's files, sorted.
  const std::vector<Place>& tombstones() const { return tombstones_; }

  // Keeps others from locking rows in files until the transaction ends.
  void RemoveFromHeap();

 private:
  struct CopiedRow {
    HeapRow row;
    Place place;
    std::optional<RowMark> mark;  // If an earlier flush made the copy.
  };

  void ReadMarks();
  void ScanDueRows(DueRows& due, const int64_t& bytes, const std::function<bool(HeapTuple)>& visit) const;
  std::vector<Place> Finish(WriteStream& stream, std::vector<iceberg::DataFile>& files) const;
  void RemoveRows(CommandId command);
  void RemoveAnchors(CommandId command);
  void RemoveOldRuns(CommandId command);

  Relation table_;
  const TableLayout& layout_;
  Snapshot snapshot_;
  const MetadataPointer pointer_;
  RowMarks marks_;
  const bool may_wait_;  // Nobody else can have locked a row, and this transaction's own locks are no obstacle.

  std::vector<Place> tombstones_;
  std::vector<RowMark> applied_;  // The marks behind those.
  std::vector<CopiedRow> copied_;
  std::set<HeapRow> anchors_;
  MovedRows moved_;
};

// Removes the anchors on which nobody has a lock, and their marks. The caller keeps all writers out.
void RemoveUnusedAnchors(Relation table);

// Gives the marks of the rows that this transaction's compaction has moved their new places. The caller holds the
// commit lock, and `compacted` is the new version.
void FollowCompaction(Oid relid, const std::vector<std::string>& removed_files, const MetadataPointer& compacted);

}  // namespace firn
