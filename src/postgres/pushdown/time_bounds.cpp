#include "postgres/pushdown/time_bounds.h"

#include <algorithm>
#include <ranges>

#include "postgres/pg/support.h"
#include "postgres/types/epoch.h"
#include "postgres/types/locale_tables.h"

namespace firn {
namespace {

// From about 2000 BC to the year 200000, no step meets the end of a range.
constexpr int64_t kEarliestBound = -1'450'000 * kMicrosPerDay;
constexpr int64_t kLastYear = 200'000;
constexpr int64_t kLatestBound = kLastYear * 365 * kMicrosPerDay;

// The least or the greatest offset that the zone has at any time near `time`, whether that is local or not.
std::optional<int64_t> OffsetNear(const std::string& zone, int64_t time, bool wants_least) {
  using protocol::ZonePeriod;
  constexpr int64_t kNearSeconds = int64_t{9} * SECS_PER_DAY;  // An offset is less than a week.
  const std::optional<std::string> table = ZoneTable(zone.empty() ? nullptr : ToServerText(zone));
  if (!table) return std::nullopt;
  const int64_t seconds = time / USECS_PER_SEC;
  const bool repeats = seconds + kNearSeconds >= protocol::kZoneRepeatsAt;
  std::vector<int64_t> offsets;
  for (size_t place = 0; place < table->size(); place += sizeof(ZonePeriod)) {
    const auto period = Load<ZonePeriod>(table->data() + place);
    if (!repeats && period.start_seconds < seconds - kNearSeconds) offsets.clear();
    if (offsets.empty() || period.start_seconds <= seconds + kNearSeconds) offsets.push_back(period.offset_seconds);
  }
  return (wants_least ? std::ranges::min(offsets) : std::ranges::max(offsets)) * USECS_PER_SEC;
}

// The start of the unit that follows the one in which `time` lies.
int64_t NextStartOf(const std::string& unit, int64_t time) {
  const Datum name = ToTextDatum(unit);
  const std::string length = unit == "quarter" ? "3 months" : "1 " + unit;
  return kEpochShiftMicros + DatumGetTimestamp(Pg([&] {
           return DirectFunctionCall2(
               timestamp_pl_interval,
               DirectFunctionCall2(timestamp_trunc, name, TimestampGetDatum(time - kEpochShiftMicros)),
               DirectFunctionCall3(interval_in, CStringGetDatum(length.c_str()), 0, Int32GetDatum(-1)));
         }));
}

std::optional<int64_t> Undo(const TimeStep& step, int64_t bound, bool is_earliest) {
  using enum TimeStep::Kind;
  if (step.kind == kYear) {
    if (bound < 1 || bound > kLastYear) return std::nullopt;
    return DaysFromCivil({is_earliest ? bound : bound + 1, 1, 1}) * kMicrosPerDay - (is_earliest ? 0 : 1);
  }
  if (bound < kEarliestBound || bound > kLatestBound) return std::nullopt;
  if (step.kind == kTruncate)
    return is_earliest ? NextStartOf(step.argument, bound - 1) : NextStartOf(step.argument, bound) - 1;
  const bool adds_offset = step.kind == kFromLocal;
  const std::optional<int64_t> offset = OffsetNear(step.argument, bound, /*wants_least=*/adds_offset == is_earliest);
  return offset ? std::optional(adds_offset ? bound + *offset : bound - *offset) : std::nullopt;
}

}  // namespace

std::optional<int64_t> UndoSteps(const TimeSteps& steps, int64_t bound, bool is_earliest) {
  for (const TimeStep& step : steps | std::views::reverse) {
    const std::optional<int64_t> before = Undo(step, bound, is_earliest);
    if (!before) return std::nullopt;
    bound = *before;
  }
  return bound;
}

}  // namespace firn
