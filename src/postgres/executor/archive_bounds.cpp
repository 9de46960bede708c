#include "postgres/executor/archive_bounds.h"

#include <algorithm>
#include <limits>

#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_reads.h"
#include "postgres/pushdown/parameters.h"
#include "postgres/table/row_codec.h"
#include "postgres/table/versions.h"
#include "postgres/transaction/file_bounds.h"
#include "postgres/transaction/transaction.h"
#include "postgres/types/epoch.h"

namespace firn {
namespace {

// Where the session's zone changes its clocks, a later local time may be an earlier moment, but not if it is this many
// microseconds later.
int64_t MarginForLocalTime() {
  constexpr int64_t kDays = 2;  // No zone has changed them by more than one.
  long offset = 0;
  return Pg(pg_get_timezone_offset, session_timezone, &offset) ? 0 : kDays * kMicrosPerDay;
}

// A lookup reads the buffer by its index, which is quicker than to go through more pages than these.
constexpr BlockNumber kMostBufferBlocks = 16;

// A bound need not be a value that some row has. One that the column's type might not hold counts as unknown.
std::optional<Datum> ToDatum(const Codec& codec, const iceberg::Literal& bound, int64_t step) {
  if (const auto* bytes = std::get_if<std::string>(&bound)) {
    if (bytes->size() != UUID_LEN || step != 0) return std::nullopt;
    return PointerGetDatum(std::memcpy(Pg(palloc, UUID_LEN), bytes->data(), UUID_LEN));
  }
  const auto* stored = std::get_if<int64_t>(&bound);
  if (stored == nullptr) return std::nullopt;
  const int64_t shift = codec.storage == Storage::kDate        ? kEpochShiftDays
                        : codec.storage == Storage::kTimestamp ? kEpochShiftMicros
                                                               : 0;
  const Int128 value = Int128{*stored} - shift + step;
  if (codec.storage == Storage::kTimestamp && !IS_VALID_TIMESTAMP(value)) return std::nullopt;
  const Int128 limit = Int128{1} << (codec.length * 8 - 1);
  return value >= -limit && value < limit ? std::optional(Int64GetDatum(static_cast<int64_t>(value))) : std::nullopt;
}

Datum TidDatum(const TableLayout& layout, uint64_t row) {
  auto* tid = static_cast<ItemPointer>(Pg(palloc, sizeof(ItemPointerData)));
  *tid = ToTid(layout, row);
  return PointerGetDatum(tid);
}

}  // namespace

bool ArchiveBounds::HasRowsOutsideFiles() const {
  Relation table = node_->ss.ss_currentRelation;
  if (!layout_->branch.empty() || HasPendingChanges(layout_->relid, /*removals_only=*/false)) return true;
  if (spec_.files_only) return false;
  if (IsolationIsSerializable()) return true;  // The scan must note its read.
  if (!HasHeap(table)) return false;
  return (!spec_.order && HeapBlocks(table) > kMostBufferBlocks) ||
         HasBufferedRow(table, node_->ss.ps.state->es_snapshot);
}

void ArchiveBounds::Prepare() {
  EState* state = node_->ss.ps.state;
  layout_ = LayoutForRows(node_->ss.ss_currentRelation);
  // The recheck of an updated row is of a version that no file has.
  if (state->es_epq_active != nullptr || HasRowsOutsideFiles()) {
    fixed_verdict_.emplace();
    return;
  }
  const MetadataPointer pointer = VisiblePointer(*layout_, state->es_snapshot).value_or(MetadataPointer{});
  if (!pointer.metadata_location.empty() || spec_.files_only) CheckNoResetSince(layout_->relid, state->es_snapshot);
  if (pointer.rows == 0 && pointer.bytes == 0) fixed_verdict_ = {.may_have_rows = false};
  metadata_location_ = pointer.metadata_location;
  const InContext scope(state->es_query_cxt);
  values_ = Pg(ExecInitExprList, reinterpret_cast<CustomScan*>(node_->ss.ps.plan)->custom_exprs, &node_->ss.ps);
}

ArchiveBounds::Range ArchiveBounds::RangeOf(AttrNumber attnum, int64_t margin) const {
  if (attnum == SelfItemPointerAttributeNumber) return {.lower = TidDatum(*layout_, 0)};
  const size_t column = layout_->Find(attnum).value();
  const iceberg::ValueRange& range = BoundsOf(layout_->relid, metadata_location_, layout_->schema()[column]);
  const Codec& codec = layout_->codecs[column];
  return {range.may_have_nulls, range.may_have_values, ToDatum(codec, range.lower, -margin),
          ToDatum(codec, range.upper, margin)};
}

bool ArchiveBounds::MayMeet(size_t index) const {
  const GateSpec::Condition& condition = spec_.conditions[index];
  bool is_null = false;
  const Datum value = Pg(ExecEvalExpr, static_cast<ExprState*>(list_nth(values_, static_cast<int>(index))),
                         node_->ss.ps.ps_ExprContext, &is_null);
  if (is_null) return false;
  const Range range = RangeOf(condition.attnum, condition.reads_local_time ? MarginForLocalTime() : 0);
  if (!range.may_have_values) return false;
  return Pg([&] {
    FmgrInfo compare;
    fmgr_info(condition.compare, &compare);
    const auto may_meet = [&](Datum one) {
      // How the least and the greatest of the archive's values compare with it.
      const int least = range.lower ? DatumGetInt32(FunctionCall2(&compare, *range.lower, one)) : -1;
      const int greatest = range.upper ? DatumGetInt32(FunctionCall2(&compare, *range.upper, one)) : 1;
      switch (condition.strategy) {
        case BTLessStrategyNumber:
          return least < 0;
        case BTLessEqualStrategyNumber:
          return least <= 0;
        case BTGreaterEqualStrategyNumber:
          return greatest >= 0;
        case BTGreaterStrategyNumber:
          return greatest > 0;
        default:
          return least <= 0 && greatest >= 0;
      }
    };
    if (!condition.is_list) return may_meet(value);
    ArrayIterator items = array_create_iterator(DatumGetArrayTypeP(value), 0, nullptr);
    for (Datum item = 0; array_iterate(items, &item, &is_null);) {
      if (!is_null && may_meet(item)) return true;
    }
    return false;
  });
}

std::optional<Datum> ArchiveBounds::FirstKey(const GateSpec::Order& order) const {
  const size_t column = layout_->Find(order.attnum).value();
  const iceberg::ValueRange& range = BoundsOf(layout_->relid, metadata_location_, layout_->schema()[column]);
  if (!range.may_have_values || (range.may_have_nulls && order.nulls_first)) return std::nullopt;
  // Later keys would decide between the made-up row and one at the bound, so it is then one step further out.
  const int step = order.has_more_keys ? 1 : 0;
  return ToDatum(layout_->codecs[column], order.is_descending ? range.upper : range.lower,
                 order.is_descending ? step : -step);
}

ArchiveBounds::Verdict ArchiveBounds::Judge() {
  if (!layout_) Prepare();
  if (fixed_verdict_) return *fixed_verdict_;
  ExprContext* context = node_->ss.ps.ps_ExprContext;
  ResetExprContext(context);
  const InContext scope(context->ecxt_per_tuple_memory);
  for (size_t i = 0; i < spec_.conditions.size(); ++i) {
    if (!MayMeet(i)) return {.may_have_rows = false};
  }
  return {.first_key = spec_.order ? FirstKey(*spec_.order) : std::nullopt};
}

}  // namespace firn
