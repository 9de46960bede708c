#include "postgres/buffer/buffer_reads.h"

#include <algorithm>

#include "postgres/buffer/buffer_use.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/pg/pg_class.h"
#include "postgres/settings/settings.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

constexpr int64_t kMostSentBytes = 128 << 20;
constexpr uint64_t kRowsPerBudgetCheck = 64;

// A layout of just these columns, for AppendRow.
void KeepColumns(const TableLayout& layout, const std::vector<AttrNumber>& attnums, TableLayout& kept) {
  kept.name = layout.name;
  for (size_t i = 0; i < layout.codecs.size(); ++i) {
    if (std::ranges::count(attnums, layout.codecs[i].number) == 0) continue;
    kept.codecs.push_back(layout.codecs[i]);
    kept.definition.schema.push_back(layout.schema()[i]);
  }
  // Parquet needs a column, and the lineage is the cheapest.
  if (kept.codecs.empty()) kept.options.design.format_version = 3;
}

}  // namespace

bool WasResetSince(Oid relid, Snapshot snapshot) {
  if (!MayHaveChangedSince(relid, snapshot)) return false;  // Whatever resets the marks changes that row too.
  const RowMarks marks(relid, AccessShareLock);
  const std::vector<RowMark> newest = marks.All(RowMark::Kind::kReset, SnapshotSelf);
  if (newest.empty()) return false;
  // A reset of our own is no obstacle, whichever command made it.
  SnapshotData with_own_changes = *snapshot;
  with_own_changes.curcid = InvalidCommandId;
  const std::vector<RowMark> seen = marks.All(RowMark::Kind::kReset, &with_own_changes);
  const auto is_newest = [&](const RowMark& mark) {
    return HeapRow::Number(mark.self) == HeapRow::Number(newest[0].self);
  };
  return std::ranges::none_of(seen, is_newest);
}

void CheckNoResetSince(Oid relid, Snapshot snapshot) {
  if (!WasResetSince(relid, snapshot)) return;
  throw Error(
      sqlstate::kSerializationFailure, "could not serialize access due to a concurrent rewrite",
      "The write buffer of Iceberg table " + TableName(relid) + " has been emptied since the snapshot was taken.",
      "Retry the transaction.");
}

std::vector<Place> WithForwards(const RowMarks& marks, const std::vector<RowMark>& tombstones, Snapshot snapshot) {
  std::vector<Place> places;
  if (tombstones.empty()) return places;
  std::ranges::transform(tombstones, std::back_inserter(places), &RowMark::place);
  std::ranges::sort(places);
  for (const RowMark& forward : marks.All(RowMark::Kind::kForward, snapshot)) {
    if (std::ranges::binary_search(std::span(places).first(tombstones.size()), forward.other))
      places.push_back(forward.place);
  }
  return places;
}

std::vector<Place> TombstonesOf(Oid relid, Snapshot snapshot) {
  const RowMarks marks(relid, AccessShareLock);
  std::vector<Place> places = WithForwards(marks, marks.All(RowMark::Kind::kTombstone, snapshot), snapshot);
  std::ranges::transform(marks.All(RowMark::Kind::kCopy, snapshot), std::back_inserter(places), &RowMark::place);
  if (const BufferUse* use = FindBufferUse(relid))
    std::ranges::copy(use->HiddenPlaces(snapshot->curcid), std::back_inserter(places));
  std::ranges::sort(places);
  return places;
}

std::optional<RowMark> FindTombstone(const RowMarks& marks, Place place, Snapshot snapshot) {
  const auto find_at = [&](Place origin) {
    const std::vector<RowMark> found = marks.At(RowMark::Kind::kTombstone, origin, origin.position, snapshot);
    return found.empty() ? std::nullopt : std::optional(found[0]);
  };
  if (const std::optional<RowMark> tombstone = find_at(place)) return tombstone;
  for (const RowMark& forward : marks.At(RowMark::Kind::kForward, place, place.position, snapshot)) {
    if (const std::optional<RowMark> tombstone = find_at(forward.other)) return tombstone;
  }
  return std::nullopt;
}

bool IsCopy(const RowMarks& marks, Place place, Snapshot snapshot) {
  return !marks.At(RowMark::Kind::kCopy, place, place.position, snapshot).empty();
}

bool IsHidden(Relation table, const HeapTupleData& tuple, Snapshot snapshot) {
  const BufferUse* use = FindBufferUse(RelationGetRelid(table));
  return use != nullptr && use->Hides(HeapRow::Of(tuple), snapshot->curcid);
}

void ForEachBufferedRow(Relation table, Snapshot snapshot, const std::function<bool(HeapTuple)>& visit) {
  ScanHeap(table, snapshot, HeapScan::kQuery,
           [&](HeapTuple tuple) { return IsHidden(table, *tuple, snapshot) || visit(tuple); });
}

bool AddBufferedRows(Relation table, const TableLayout& layout, Snapshot snapshot,
                     const std::vector<AttrNumber>& attnums, int64_t& budget, protocol::TableView& view) {
  if (HeapBlocks(table) == 0) return true;
  TableLayout sent;
  KeepColumns(layout, attnums, sent);
  // Their numbers are no row's, so that nothing which the transaction has removed or hidden applies to them.
  protocol::PendingRows rows{WrittenSchema(sent), protocol::kRowNumberLimit};
  // ADD PRIMARY KEY builds its index, and so reads these, before PostgreSQL looks for NULLs.
  for (iceberg::Field& field : rows.schema) field.required = false;
  rows.batch = protocol::Batch::For(rows.schema);
  const TupleSlot slot(RelationGetDescr(table));
  bool fits = true;
  ForEachBufferedRow(table, snapshot, [&](HeapTuple tuple) {
    AppendRow(sent, slot.Holding(tuple), std::nullopt, rows.batch, kClampsDefaults);
    if (HeapTupleHasExternal(tuple) || rows.batch.rows % kRowsPerBudgetCheck == 0)
      fits = std::cmp_less_equal(rows.batch.ByteSize(), budget);
    return fits;
  });
  budget -= static_cast<int64_t>(rows.batch.ByteSize());
  if (rows.batch.rows == 0) return true;
  view.rows.push_back(std::move(rows));
  if (view.newest_location.empty()) view.newest_location = NewestPointer(layout.relid).metadata_location;
  return fits;
}

int64_t BufferedRowsBudget() { return std::min(kMostSentBytes, MemoryLimitBytes() / 16); }

}  // namespace firn
