#include "postgres/transaction/file_lookup.h"

#include <algorithm>

#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/buffer_use.h"
#include "postgres/transaction/file_bounds.h"

namespace firn {
namespace {

constexpr size_t kMostRowsTestedSingly = 100;

bool MayFindRows(Oid relid, const protocol::LookupRequest& request) {
  const auto is_met_by_none = [](const iceberg::Predicate& condition) { return !MayMeet({}, condition); };
  if (std::ranges::any_of(request.conditions, is_met_by_none)) return false;
  const protocol::TableView& view = request.view;
  if (!view.files.empty() || !view.rows.empty()) return true;
  return !view.metadata_location.empty() && std::ranges::all_of(request.conditions, [&](const auto& condition) {
    return MayMeet(BoundsOf(relid, view.metadata_location, *iceberg::FindField(request.columns, condition.field)),
                   condition);
  });
}

}  // namespace

LookupResult LookUp(Oid relid, protocol::LookupRequest request) {
  std::ranges::for_each(request.conditions, iceberg::NormalizeKeyCondition);
  if (!MayFindRows(relid, request)) return {};
  auto call = std::make_unique<EngineCall>(std::move(request));
  auto reply = call->ReceiveReply<protocol::LookupRequest::Reply>();
  if (reply.has_more) return {std::move(reply), std::move(call)};
  call->Recycle();
  return {std::move(reply)};
}

Place PlaceAt(const protocol::Batch& rows, size_t row) {
  return {rows.columns.end()[-2].At<int64_t>(row), rows.columns.back().At<int64_t>(row)};
}

void DropPlaces(protocol::Batch& rows) {
  if (!rows.columns.empty()) rows.columns.resize(rows.columns.size() - 2);
}

void TombstoneFilter::Apply(protocol::Batch& rows) {
  if (rows.rows == 0) return;
  tested_rows_ += rows.rows;
  const BufferUse* use = FindBufferUse(relid_);
  if (!all_ && (tested_rows_ > kMostRowsTestedSingly || (use != nullptr && use->hides_any())))
    all_ = TombstonesOf(relid_, snapshot_);
  const RowMarks marks(relid_, AccessShareLock);
  protocol::Batch kept = rows.EmptyCopy();
  for (size_t row = 0; row < rows.rows; ++row) {
    const Place place = PlaceAt(rows, row);
    const bool is_removed = all_ ? std::ranges::binary_search(*all_, place)
                                 : FindTombstone(marks, place, snapshot_) || IsCopy(marks, place, snapshot_);
    if (!is_removed) kept.AppendRows(rows, row, 1);
  }
  rows = std::move(kept);
}

}  // namespace firn
