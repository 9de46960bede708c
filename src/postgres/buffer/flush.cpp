#include "postgres/buffer/flush.h"

#include <algorithm>
#include <numeric>

#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/owner.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

using enum RowMark::Kind;

constexpr size_t kMostStepRows = 100'000;
constexpr int64_t kMostStepBytes = 64 << 20;
constexpr BlockNumber kMostStepBlocks = (256 << 20) / BLCKSZ;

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

bool NeedsFlush(Oid relid) {
  return WantsBuffer(relid) && HasUnflushedChanges(OpenRelation(relid, NoLock).get(), LatestSnapshot().get());
}

bool HasUnflushedChanges(Relation table, Snapshot snapshot) {
  const RowMarks marks(RelationGetRelid(table), AccessShareLock);
  if (!marks.All(kTombstone, snapshot).empty()) return true;
  std::set<HeapRow> copied;
  for (const RowMark& copy : marks.All(kCopy, snapshot)) copied.insert(copy.row);
  if (IsTiered(table))
    return !std::ranges::all_of(copied, [&](HeapRow row) { return IsVisible(table, row, snapshot); });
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
                Pg(CheckRelationLockedByMe, table, AccessExclusiveLock, false)),
      moved_(marks_) {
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

// Whoever wants one of the step's rows waits while they are being removed, so a step is bounded.
void Flush::ScanDueRows(DueRows& due, const int64_t& bytes, const std::function<bool(HeapTuple)>& visit) const {
  const BlockNumber blocks = HeapBlocks(table_);
  const BlockNumber end = std::min(blocks, due.next_block + kMostStepBlocks);
  for (; due.next_block < end && copied_.size() < kMostStepRows && bytes < kMostStepBytes; ++due.next_block)
    ScanHeap(table_, snapshot_, HeapScan::kTuples, visit, due.next_block, due.next_block + 1);
  if (due.next_block >= blocks) due.next_block = InvalidBlockNumber;
}

std::vector<iceberg::DataFile> Flush::WriteRows(DueRows* due) {
  if (layout_.is_tiered() && due == nullptr) return {};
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
  int64_t bytes = 0;
  const auto copy = [&](HeapTuple tuple) {
    const HeapRow row = HeapRow::Of(*tuple);
    if (IsAnchor(*tuple)) anchors_.insert(row);
    if (IsAnchor(*tuple) || copied_earlier.contains(row)) return true;
    TupleTableSlot* values = slot.Holding(tuple);
    if (due != nullptr && !due->is_due(values)) return true;
    if (!stream) stream.emplace(request);
    if (due == nullptr) {
      AppendRow(layout_, values, std::nullopt, stream->batch(), kClampsDefaults);
    } else {
      const size_t before = stream->batch().ByteSize();
      if (!TryAppendRow(layout_, values, stream->batch())) return true;
      bytes += static_cast<int64_t>(stream->batch().ByteSize() - before);
      ++due->moved;
    }
    stream->SendIfFull();
    copied_.push_back({row});
    return true;
  };
  if (due == nullptr) {
    ScanHeap(table_, snapshot_, HeapScan::kTuples, copy);
  } else {
    ScanDueRows(*due, bytes, copy);
  }

  std::vector<iceberg::DataFile> files;
  if (!stream) return files;
  const std::vector<Place> places = Finish(*stream, files);
  if (copied_earlier.size() + places.size() != copied_.size()) throw InternalError("a flush did not write every row");
  for (size_t i = 0; i < places.size(); ++i) copied_[copied_earlier.size() + i].place = places[i];
  return files;
}

std::vector<Place> Flush::Finish(WriteStream& stream, std::vector<iceberg::DataFile>& files) const {
  auto written = stream.Finish<protocol::WriteRequest::Reply>();
  if (layout_.options.design.sort_by.empty() || written.files.empty()) {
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
  moved_.Finish(command);
  for (const RowMark& mark : applied_) marks_.Remove(mark, command);
  Pg(CommandCounterIncrement);
}

void Flush::RemoveRows(CommandId command) {
  for (const CopiedRow& copied : copied_) {
    CheckForInterrupts();
    if (TryToDelete(table_, copied.row, command, may_wait_)) {
      moved_.Note(copied.row, copied.place, command);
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
    if (is_removed) moved_.Note(anchor, {}, command);
    return is_removed;
  });
  for (const RowMark& mark : marks) {
    if (!anchors_.contains(mark.row)) marks_.Remove(mark, command);
  }
}

// Only a snapshot from before a flush can lead to a row that it removed.
void Flush::RemoveOldRuns(CommandId command) {
  const TransactionId horizon = Pg(GetOldestNonRemovableTransactionId, table_);
  for (const RowMark& run : marks_.All(kFlushed, snapshot_)) {
    if (TransactionIdPrecedes(static_cast<TransactionId>(run.place.file), horizon)) marks_.Remove(run, command);
  }
}

void RemoveUnusedAnchors(Relation table) {
  const Oid relid = RelationGetRelid(table);
  const BriefPlacesLock lock(relid, /*exclusive=*/true);
  RowMarks marks(relid, RowExclusiveLock);
  MovedRows moved(marks);
  const LatestSnapshot now;
  const CommandId command = Pg(GetCurrentCommandId, true);
  std::set<HeapRow> removed;
  for (const RowMark& mark : AnchorMarks(marks, now.get())) {
    if (!removed.contains(mark.row)) {
      if (!IsVisible(table, mark.row, now.get()) || !TryToDelete(table, mark.row, command, /*wait=*/false)) continue;
      removed.insert(mark.row);
      moved.Note(mark.row, {}, command);
    }
    marks.Remove(mark, command);
  }
  moved.Finish(command);
  Pg(CommandCounterIncrement);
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
