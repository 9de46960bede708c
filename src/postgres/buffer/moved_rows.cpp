#include "postgres/buffer/moved_rows.h"

#include <algorithm>
#include <utility>

namespace firn {
namespace {

// The tuple that was the `index`th of a run.
ItemPointerData TidInRun(const RowMark& run, int64_t index) {
  return HeapRow{run.place.position - run.count + 1 + index}.tid();
}

}  // namespace

// Neighbours in a page share a mark.
void MovedRows::Note(HeapRow row, Place copy, CommandId command) {
  if (run_ && row.number == run_->place.position + 1 && copy.file == run_->other.file) {
    const bool follows =
        copy.file == 0 || (run_->positions.empty() && copy.position == run_->other.position + run_->count);
    if (follows || std::cmp_less(run_->count, RowMark::kMostPositions)) {
      for (auto i = std::ssize(run_->positions); !follows && i <= run_->count; ++i)
        run_->positions.push_back(i < run_->count ? run_->other.position + i : copy.position);
      ++run_->place.position;
      ++run_->count;
      return;
    }
  }
  Finish(command);
  run_ = {
      .kind = RowMark::Kind::kFlushed, .place = {Pg(GetCurrentTransactionId), row.number}, .other = copy, .count = 1};
}

void MovedRows::Finish(CommandId command) {
  if (const std::optional<RowMark> run = std::exchange(run_, std::nullopt)) marks_.Add(*run, command);
}

std::optional<Place> FindFlushed(Oid relid, const TupleState& tuple) {
  if (!TransactionIdIsValid(tuple.remover) || tuple.successor) return std::nullopt;
  const int64_t number = tuple.row.number;
  const RowMarks marks(relid, AccessShareLock);
  for (const RowMark& run :
       marks.At(RowMark::Kind::kFlushed, {tuple.remover, number}, number + MaxOffsetNumber, SnapshotSelf)) {
    const int64_t index = number - (run.place.position - run.count + 1);
    if (index >= 0) return run.CopyAt(index);
  }
  return std::nullopt;
}

std::optional<TupleState> FindOriginal(Relation table, Place copy, Snapshot snapshot) {
  // A TID is used again, so a tuple came by a move only if that transaction made it.
  const std::optional<TupleState> moved =
      IsInHeap(copy) ? Inspect(table, HeapRow{copy.position}.tid(), snapshot) : std::nullopt;
  for (const RowMark& run :
       RowMarks(RelationGetRelid(table), AccessShareLock).All(RowMark::Kind::kFlushed, SnapshotSelf)) {
    const int64_t index = run.positions.empty()
                              ? copy.position - run.other.position
                              : std::ranges::find(run.positions, copy.position) - run.positions.begin();
    if (run.other.file != copy.file || index < 0 || index >= run.count) continue;
    if (IsInHeap(copy) && !(moved && std::cmp_equal(moved->row.xmin, run.place.file))) continue;
    const std::optional<TupleState> tuple = Inspect(table, TidInRun(run, index), snapshot);
    if (tuple && std::cmp_equal(tuple->remover, run.place.file)) return tuple;
  }
  return std::nullopt;
}

void NoteSerializableRead(Relation table, Snapshot snapshot) {
  Pg(PredicateLockRelation, table, snapshot);
  if (!Pg(CheckForSerializableConflictOutNeeded, table, snapshot)) return;
  const RowMarks marks(RelationGetRelid(table), AccessShareLock);
  // Every snapshot sees an anchor's mark, unless it was removed before the snapshot was taken.
  for (const RowMark& anchor : marks.All(RowMark::Kind::kAnchor, snapshot))
    NoteConflictWithRemover(table, anchor.row.tid(), snapshot);
  for (const RowMark& run : marks.All(RowMark::Kind::kFlushed, SnapshotSelf)) {
    if (!IsInHeap(run.other) || !Pg(XidInMVCCSnapshot, static_cast<TransactionId>(run.place.file), snapshot)) continue;
    for (int64_t i = 0; i < run.count; ++i)
      NoteConflictWithRemover(table, HeapRow{run.CopyAt(i).position}.tid(), snapshot);
  }
}

}  // namespace firn
