#include "postgres/buffer/flush.h"

#include <algorithm>
#include <numeric>

#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/owner.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

using enum RowMark::Kind;

protocol::LocateRequest::Reply LocateMarked(const std::vector<RowMark>& marks, const MetadataPointer& pointer,
                                            std::optional<uint64_t> compaction = std::nullopt) {
  if (marks.empty()) return {};
  protocol::LocateRequest request{pointer.metadata_location, pointer.refuses_outside_files(), {}, compaction};
  std::ranges::transform(marks, std::back_inserter(request.places), &RowMark::place);
  return AskEngine(std::move(request), {});
}

std::vector<RowMark> AnchorMarks(const RowMarks& marks, Snapshot snapshot) {
  std::vector<RowMark> found = marks.All(kAnchor, snapshot);
  std::ranges::copy(marks.All(kForward, snapshot), std::back_inserter(found));
  return found;
}

bool IsVisible(Relation table, HeapRow row, Snapshot snapshot) {
  return Inspect(table, row, snapshot).value_or(TupleState{}).is_visible;
}

// The place of each row that was streamed to the engine.
std::vector<Place> PlacesOfWritten(const protocol::WriteRequest::Reply& written) {
  const std::vector<Place> end_to_end = protocol::PlacesIn(written.files);
  std::vector<uint64_t> rows(end_to_end.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<Place> places;
  for (const uint64_t position : written.order.WrittenPositionsOf(rows)) places.push_back(end_to_end.at(position));
  return places;
}

}  // namespace

bool HasUnflushedChanges(Relation table, Snapshot snapshot) {
  const RowMarks marks(RelationGetRelid(table), AccessShareLock);
  if (!marks.All(kTombstone, snapshot).empty()) return true;
  std::set<HeapRow> copied;
  for (const RowMark& copy : marks.All(kCopy, snapshot)) copied.insert(copy.row);
  bool has_new_row = false;
  ScanHeap(table, snapshot, HeapScan::kRows, [&](HeapTuple tuple) {
    has_new_row = copied.erase(HeapRow::Of(*tuple)) == 0;
    return !has_new_row;
  });
  return has_new_row || !copied.empty();
}

Flush::Flush(Relation table, const TableLayout& layout, Snapshot snapshot, const MetadataPointer& pointer)
    : table_(table),
      layout_(layout),
      snapshot_(snapshot),
      pointer_(pointer),
      marks_(layout.relid, RowExclusiveLock),
      may_wait_(HoldsRowsLock(layout.relid, /*exclusive=*/true) ||
                Pg(CheckRelationLockedByMe, table, AccessExclusiveLock, false)) {
  ReadMarks();
}

void Flush::ReadMarks() {
  applied_ = marks_.All(kTombstone, snapshot_);
  tombstones_ = WithForwards(marks_, applied_, snapshot_);
  std::vector<RowMark> current;
  for (const RowMark& copy : marks_.All(kCopy, snapshot_)) {
    if (IsVisible(table_, copy.row, snapshot_)) {
      current.push_back(copy);
      continue;
    }
    applied_.push_back(copy);
    tombstones_.push_back(copy.place);
  }
  std::ranges::sort(tombstones_);
  // Removing a heap row whose copy is gone would lose it, so that is checked. Such a row is copied again.
  const protocol::LocateRequest::Reply located = LocateMarked(current, pointer_);
  for (size_t i = 0; i < current.size(); ++i) {
    if (located[i].live == current[i].place) {
      copied_.push_back({current[i].row, current[i].place, current[i]});
    } else {
      applied_.push_back(current[i]);
    }
  }
}

std::vector<iceberg::DataFile> Flush::WriteRows() {
  std::set<HeapRow> copied_earlier;
  for (const CopiedRow& copied : copied_) copied_earlier.insert(copied.row);
  using Purpose = protocol::WriteRequest::Purpose;
  const protocol::WriteRequest request{
      .metadata_location = pointer_.metadata_location,
      .schema = WrittenSchema(layout_),
      .purpose = layout_.options.design.sort_by.empty() ? Purpose::kData : Purpose::kStaging,
      .reports_order = true};
  std::optional<WriteStream> stream;
  const TupleSlot slot(RelationGetDescr(table_));
  ScanHeap(table_, snapshot_, HeapScan::kTuples, [&](HeapTuple tuple) {
    const HeapRow row = HeapRow::Of(*tuple);
    if (IsAnchor(*tuple)) {
      anchors_.insert(row);
    } else if (!copied_earlier.contains(row)) {
      if (!stream) stream.emplace(request);
      AppendRow(layout_, slot.Holding(tuple), std::nullopt, stream->batch(), kClampsDefaults);
      stream->SendIfFull();
      copied_.push_back({row});
    }
    return true;
  });
  std::vector<iceberg::DataFile> files;
  if (!stream) return files;
  const std::vector<Place> places = Finish(*stream, files);
  if (copied_earlier.size() + places.size() != copied_.size()) throw InternalError("a flush did not write every row");
  for (size_t i = 0; i < places.size(); ++i) copied_[copied_earlier.size() + i].place = places[i];
  return files;
}

std::vector<Place> Flush::Finish(WriteStream& stream, std::vector<iceberg::DataFile>& files) const {
  auto written = stream.Finish<protocol::WriteRequest::Reply>();
  if (layout_.options.design.sort_by.empty()) {
    files = written.files;
    return PlacesOfWritten(written);
  }
  std::vector<std::string> staged = PathsOf(written.files);
  const AtExit discard([&] { DiscardFiles(std::move(staged)); });
  auto sorted =
      AskEngine(protocol::SortRowsRequest{pointer_.metadata_location, layout_.schema(), written.files}, FileTag());
  files = std::move(sorted.files);
  return std::move(sorted.places);
}

void Flush::RemoveFromHeap() {
  LockPlaces(layout_.relid);
  const CommandId command = Pg(GetCurrentCommandId, true);
  RemoveOldRuns(command);
  RemoveRows(command);
  RemoveAnchors(command);
  WriteRun(command);
  for (const RowMark& mark : applied_) marks_.Remove(mark, command);
  Pg(CommandCounterIncrement);
}

void Flush::RemoveRows(CommandId command) {
  for (const CopiedRow& copied : copied_) {
    CheckForInterrupts();
    if (TryToDelete(table_, copied.row, command, may_wait_)) {
      NoteRemoved(copied.row, copied.place, command);
      if (copied.mark) marks_.Remove(*copied.mark, command);
    } else if (!copied.mark) {
      marks_.Add({.kind = kCopy, .place = copied.place, .row = copied.row}, command);
    }
  }
}

// An anchor's marks go with it, or once its tombstone is applied. Snapshots from before still see them.
void Flush::RemoveAnchors(CommandId command) {
  const std::vector<RowMark> marks = AnchorMarks(marks_, snapshot_);
  for (const RowMark& mark : marks) {
    if (IsVisible(table_, mark.row, snapshot_)) anchors_.insert(mark.row);  // It may be newer than the scan.
  }
  std::erase_if(anchors_, [&](const HeapRow& anchor) {
    CheckForInterrupts();
    const bool is_removed = TryToDelete(table_, anchor, command, may_wait_);
    if (is_removed) NoteRemoved(anchor, {}, command);
    return is_removed;
  });
  for (const RowMark& mark : marks) {
    if (!anchors_.contains(mark.row)) marks_.Remove(mark, command);
  }
}

// Neighbours in a page mostly stay neighbours in a file, and then share a mark.
void Flush::NoteRemoved(HeapRow row, Place copy, CommandId command) {
  if (run_ && row.number == run_->place.position + 1 && copy.file == run_->other.file &&
      (copy.file == 0 || copy.position == run_->other.position + run_->count)) {
    ++run_->place.position;
    ++run_->count;
    return;
  }
  WriteRun(command);
  run_ = {.kind = kFlushed, .place = {Pg(GetCurrentTransactionId), row.number}, .other = copy, .count = 1};
}

void Flush::WriteRun(CommandId command) {
  if (const std::optional<RowMark> run = std::exchange(run_, std::nullopt)) marks_.Add(*run, command);
}

// Only a snapshot from before a flush can lead to a row that it removed.
void Flush::RemoveOldRuns(CommandId command) {
  const TransactionId horizon = Pg(GetOldestNonRemovableTransactionId, table_);
  for (const RowMark& run : marks_.All(kFlushed, snapshot_)) {
    if (TransactionIdPrecedes(static_cast<TransactionId>(run.place.file), horizon)) marks_.Remove(run, command);
  }
}

std::optional<Place> FindFlushed(Oid relid, const TupleState& tuple) {
  if (!TransactionIdIsValid(tuple.remover) || tuple.successor) return std::nullopt;
  const int64_t number = tuple.row.number;
  const RowMarks marks(relid, AccessShareLock);
  for (const RowMark& run : marks.At(kFlushed, {tuple.remover, number}, number + MaxOffsetNumber, SnapshotSelf)) {
    const int64_t index = number - (run.place.position - run.count + 1);
    if (index >= 0) return Place{run.other.file, run.other.position + index};
  }
  return std::nullopt;
}

std::optional<HeapRow> FindOriginal(Relation table, Place copy, Snapshot snapshot) {
  for (const RowMark& run : RowMarks(RelationGetRelid(table), AccessShareLock).All(kFlushed, SnapshotSelf)) {
    const int64_t index = copy.position - run.other.position;
    if (run.other.file != copy.file || index < 0 || index >= run.count) continue;
    const std::optional<TupleState> tuple =
        Inspect(table, HeapRow{run.place.position - run.count + 1 + index}.tid(), snapshot);
    if (tuple && tuple->is_visible && std::cmp_equal(tuple->remover, run.place.file)) return tuple->row;
  }
  return std::nullopt;
}

void FollowCompaction(Oid relid, const std::vector<std::string>& removed_files, const MetadataPointer& compacted) {
  LockPlaces(relid);
  std::set<protocol::FileId> removed;
  for (const std::string& path : removed_files) removed.insert(protocol::FileIdOf(path));
  RowMarks marks(relid, RowExclusiveLock);
  std::vector<RowMark> moved = AnchorMarks(marks, SnapshotSelf);
  std::ranges::copy(marks.All(kCopy, SnapshotSelf), std::back_inserter(moved));
  std::erase_if(moved, [&](const RowMark& mark) { return !removed.contains(mark.place.file); });

  const auto located = LocateMarked(moved, compacted, U64FromFullTransactionId(Pg(GetTopFullTransactionId)));
  const CommandId command = Pg(GetCurrentCommandId, true);
  for (size_t i = 0; i < moved.size(); ++i) {
    const RowMark& mark = moved[i];
    const std::optional<Place>& place = located[i].live;
    if (!place) continue;
    if (mark.kind == kCopy) {
      marks.Remove(mark, command);
      marks.Add({.kind = kCopy, .place = *place, .row = mark.row}, command);
    } else {
      marks.Add({kForward, *place, mark.kind == kAnchor ? mark.place : mark.other, mark.row}, command);
    }
  }
}

}  // namespace firn
