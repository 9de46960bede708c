#include "postgres/transaction/row_trail.h"

#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/flush.h"
#include "postgres/catalog/locks.h"
#include "postgres/client/engine_call.h"
#include "postgres/table/row_codec.h"
#include "postgres/table/versions.h"
#include "postgres/transaction/row_fetch.h"
#include "postgres/transaction/row_places.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

[[noreturn]] void RefuseLostRow(Oid relid) {
  throw ConcurrentUpdate("A large statement or another engine has changed or moved the row in Iceberg table " +
                         TableName(relid) + ".");
}

std::optional<Place> PlaceOfAnchor(Oid relid, HeapRow anchor, Snapshot snapshot) {
  const std::vector<RowMark> marks = RowMarks(relid, AccessShareLock).All(RowMark::Kind::kAnchor, snapshot);
  const auto found = std::ranges::find(marks, anchor, &RowMark::row);
  return found == marks.end() ? std::nullopt : std::optional(found->place);
}

// Publishing a table removes its old anchors, unless another transaction published it at the same time. The next flush
// does.
void CheckAnchorHasValues(Relation table, HeapRow anchor) {
  const std::optional<TupleState> tuple = Inspect(table, anchor, SnapshotAny);
  if (!tuple || tuple->has_values || TransactionIdIsValid(tuple->remover)) return;
  throw Error(
      sqlstate::kSerializationFailure, "could not serialize access due to a concurrent change of a publication",
      "A row of Iceberg table " + TableName(RelationGetRelid(table)) + " was locked before the table was published.",
      "Retry the transaction after the table's next flush.");
}

}  // namespace

std::optional<EarlierCopies> TraceBack(Relation table, const TableLayout& layout, Place place, Snapshot older) {
  const std::string seen = VisibleLocation(layout, older);
  const auto is_seen_at = [&](Place copy) {
    return !seen.empty() && VersionHasFile(layout.relid, seen, copy.file) &&
           !IsCopy(RowMarks(layout.relid, AccessShareLock), copy, older);
  };
  if (!IsInHeap(place) && is_seen_at(place)) return EarlierCopies{};
  // Each round goes back by one move out of a heap tuple, and by any compactions since that.
  for (std::optional<Place> next = place; next;) {
    CheckForInterrupts();
    std::vector<Place> copies = IsInHeap(*next) ? std::vector<Place>() : AskEngine(protocol::TraceRequest{*next}, {});
    copies.insert(copies.begin(), *std::exchange(next, std::nullopt));
    for (const Place& copy : copies) {
      if (!IsInHeap(copy) && is_seen_at(copy)) return EarlierCopies{.places = {copy}};
      const std::optional<TupleState> original = FindOriginal(table, copy, older);
      if (!original) continue;
      if (original->is_visible && !original->is_anchor) return EarlierCopies{{original->row}};
      next = original->is_anchor ? PlaceOfAnchor(layout.relid, original->row, older) : PlaceInHeap(original->row.tid());
      break;
    }
  }
  return std::nullopt;
}

HeapTuple ValuesOfRow(Relation table, ItemPointerData tid) {
  const SharedLayout layout = LayoutOf(table);
  if (IsBufferedRow(*layout, tid)) return CopyTuple(table, tid);
  const std::optional<FullRow> row = FetchAnyRow(layout, ToRowNumber(tid).value());
  if (!row) RefuseLostRow(layout->relid);
  TupleTableSlot* slot = Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopy, RelationGetDescr(table)), &TTSOpsVirtual);
  row->Store(*layout, slot);
  return Pg(heap_form_tuple, RelationGetDescr(table), slot->tts_values, slot->tts_isnull);
}

RowTrail::RowTrail(Relation table, const TableLayout& layout, ItemPointerData tid, Snapshot snapshot)
    : table_(table), layout_(layout), snapshot_(snapshot), version_(tid) {
  if (!IsBufferedRow(layout, tid)) place_ = PlaceOfRow(layout, ToRowNumber(tid).value());
}

// The marks are read under the snapshot that saw the row. A flush may since have applied the row's tombstone and
// removed its marks, and the anchor alone then shows that the row is gone.
std::optional<RowTrail::Anchor> RowTrail::FindAnchor(const std::vector<Place>& copies) const {
  const RowMarks marks(layout_.relid, AccessShareLock);
  for (const Place& copy : copies) {
    using enum RowMark::Kind;
    // A subscription's worker reads the row under a later snapshot than it passes, which may lack a compaction's marks.
    for (const auto& [kind, snapshot] :
         {std::pair(kAnchor, snapshot_), {kForward, snapshot_}, {kForward, SnapshotSelf}}) {
      for (const RowMark& mark : marks.At(kind, copy, copy.position, snapshot)) {
        if (removed_anchors_.contains(mark.row)) continue;
        if (Inspect(table_, mark.row, SnapshotAny).value_or(TupleState{}).is_anchor)
          return Anchor{mark.row, kind == kAnchor ? mark.place : mark.other};
      }
    }
  }
  return std::nullopt;
}

RowTrail::Anchor RowTrail::MakeAnchor(Place place, HeapTuple values) const {
  UseBuffer(layout_).has_marks = true;
  const RowMark mark{.kind = RowMark::Kind::kAnchor, .place = place, .row = InsertAnchor(table_, values)};
  RowMarks marks(layout_.relid, RowExclusiveLock);
  // A heap that this transaction has made goes if it aborts, and the mark must go with it. Nobody else has it in use.
  if (UseBuffer(layout_).has_new_heap() || table_->rd_createSubid != InvalidSubTransactionId) {
    marks.Add(mark, FirstCommandId);
  } else {
    marks.AddFrozen(mark);
  }
  return {mark.row, place};
}

RowTrail::Anchor RowTrail::ProvideAnchor() {
  const Oid relid = layout_.relid;
  const Place place = place_.value();
  const int64_t seen_removals = FindPointer(relid, snapshot_).value_or(MetadataPointer{}).removals;
  const OwnedContext scratch;
  const InContext scope(scratch.get());
  HeapTuple values = IsPublished(table_) ? ValuesOfRow(table_, version_) : nullptr;
  while (true) {
    const MetadataPointer newest = NewestPointer(relid);
    // What goes round the buffer deletes rows without touching their anchors.
    const bool may_be_deleted = newest.removals != seen_removals;
    const protocol::LocateRequest::Row found =
        may_be_deleted || !VersionHasFile(relid, newest.metadata_location, place.file)
            ? Locate(newest, place)
            : protocol::LocateRequest::Row{{place}, place};
    if (may_be_deleted && !found.live) RefuseLostRow(relid);

    // No other process makes an anchor now, and no flush or compaction is about to commit.
    const BriefPlacesLock lock(relid, /*exclusive=*/true);
    std::optional<Anchor> anchor = FindAnchor(found.copies);
    if (!anchor) {
      if (NewestPointer(relid).metadata_location != newest.metadata_location) continue;
      if (!found.live) RefuseLostRow(relid);
      anchor = MakeAnchor(*found.live, values);
    } else if (values != nullptr) {
      CheckAnchorHasValues(table_, anchor->row);
    }
    anchored_places_ = found.copies;
    std::ranges::remove_copy(found.copies, std::back_inserter(passed_.places), anchor->origin);
    return *anchor;
  }
}

bool RowTrail::FollowFlush(const TupleState& tuple) {
  const std::optional<Place> copy = FindFlushed(layout_.relid, tuple);
  if (!copy) return false;
  if (!tuple.is_anchor) {
    passed_.rows.push_back(tuple.row);
    place_ = copy;
  } else if (IsInHeap(*copy)) {
    std::ranges::copy(anchored_places_, std::back_inserter(passed_.places));
  } else {
    removed_anchors_.insert(tuple.row);
  }
  if (IsInHeap(*copy)) {
    version_ = HeapRow{copy->position}.tid();
    place_.reset();
  }
  return true;
}

// FOR KEY SHARE locks all later versions too, and reports the removal of any.
std::optional<TupleState> RowTrail::EndOfChain(ItemPointerData tid) const {
  std::optional<TupleState> tuple = Inspect(table_, tid, SnapshotAny);
  while (tuple && tuple->successor) {
    CheckForInterrupts();
    tuple = Inspect(table_, HeapRow{HeapRow::Number(*tuple->successor), tuple->remover}, SnapshotAny);
  }
  return tuple;
}

bool RowTrail::WasRemovedDirectly(TM_FailureData* failure) const {
  PendingTable& pending = PendingOnMain(layout_);
  const std::optional<uint64_t> row = pending.HasChanges() ? RowAtPlace(layout_, place_.value()) : std::nullopt;
  const std::optional<CommandId> command = row ? pending.RemovedBy(*row) : std::nullopt;
  if (command) *failure = {.ctid = version_, .xmax = Pg(GetCurrentTransactionId), .cmax = *command};
  return command.has_value();
}

TM_Result RowTrail::Follow(const std::function<TM_Result(ItemPointer)>& attempt, TM_FailureData* failure) {
  // After a flush of its own, heap would refuse this transaction the tuple with an error.
  if (!place_ && UseBuffer(layout_).has_flushed) {
    if (const auto tuple = Inspect(table_, version_, SnapshotAny)) FollowFlush(*tuple);
  }
  while (true) {
    if (place_ && WasRemovedDirectly(failure)) return TM_SelfModified;
    anchor_ = place_ ? std::optional(ProvideAnchor()) : std::nullopt;
    ItemPointerData first = anchor_ ? anchor_->row.tid() : version_;
    ItemPointerData last = first;
    const TM_Result result = attempt(&last);
    if (!ItemPointerEquals(&first, &last)) {
      version_ = last;
      place_.reset();
      anchor_.reset();
    }
    if (result != TM_Deleted && result != TM_SelfModified) return result;
    const std::optional<TupleState> end = result == TM_Deleted ? EndOfChain(last) : Inspect(table_, last, SnapshotAny);
    if (!end || !FollowFlush(*end)) return result;
  }
}

void RowTrail::NoteRemoval(CommandId command) const {
  BufferUse& use = UseBuffer(layout_);
  use.NoteRemoval();
  use.Hide(passed_, command);
  if (!anchor_) return;
  RowMarks(layout_.relid, RowExclusiveLock).Add({RowMark::Kind::kTombstone, anchor_->origin}, command);
  ++use.load.tombstones;
  use.has_marks = true;
}

bool RowTrail::FindVersionSeenBy(Snapshot later) {
  while (true) {
    CheckForInterrupts();
    std::optional<TupleState> tuple;
    if (place_) {
      const auto found = Locate(FindPointer(layout_.relid, later).value(), *place_);
      if (const auto anchor = FindAnchor(found.copies)) tuple = Inspect(table_, anchor->row, later);
      if (!tuple || tuple->is_visible) {
        if (!found.live) RefuseLostRow(layout_.relid);
        return true;
      }
    } else {
      tuple = Inspect(table_, version_, later);
      if (!tuple || tuple->is_visible) return tuple.has_value();
    }
    if (FollowFlush(*tuple)) continue;
    if (!tuple->successor) return false;
    version_ = *tuple->successor;
    place_.reset();
  }
}

}  // namespace firn
