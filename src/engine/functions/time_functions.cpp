// Dates, timestamps and intervals.

#include "engine/functions/time_functions.h"

#include <cmath>

#include "engine/functions/calendar.h"
#include "engine/functions/numeric.h"
#include "engine/functions/registry.h"

namespace firn::engine {
namespace {

using protocol::kInfiniteDate;
using protocol::kInfiniteTimestamp;
using protocol::TimeField;

// PostgreSQL's range of dates, in days from 1970. The end is exclusive.
constexpr int64_t kFirstDay = -2'440'588;
constexpr int64_t kEndDay = 2'145'042'906;
constexpr Interval kIntervalNoEnd = {INT32_MAX, INT32_MAX, INT64_MAX};
constexpr Interval kIntervalNoBegin = {INT32_MIN, INT32_MIN, INT64_MIN};

bool has_infinite_intervals = true;

[[noreturn]] void TimeOutOfRange(const char* type) {
  throw Error(sqlstate::kDatetimeOverflow, std::string(type) + " out of range");
}

// 1 or -1 for an infinity, and otherwise 0.
int InfinityOf(int64_t timestamp) {
  if (timestamp == kInfiniteTimestamp) return 1;
  return timestamp == -kInfiniteTimestamp ? -1 : 0;
}
int InfinityOf(int32_t date) {
  if (date == kInfiniteDate) return 1;
  return date == -kInfiniteDate ? -1 : 0;
}
int InfinityOf(const Interval& span) {
  if (!has_infinite_intervals) return 0;
  if (span == kIntervalNoEnd) return 1;
  return span == kIntervalNoBegin ? -1 : 0;
}
Interval InfiniteInterval(int sign) { return sign > 0 ? kIntervalNoEnd : kIntervalNoBegin; }

// The sign of a sum in which at least one part is infinite.
int AddInfinities(int a, int b, const char* type) {
  if (a * b < 0) TimeOutOfRange(type);
  return a != 0 ? a : b;
}

int64_t ToTimestamp(Int128 micros) {
  if (micros < kFirstDay * kMicrosPerDay || micros >= kInfiniteTimestamp) TimeOutOfRange("timestamp");
  return static_cast<int64_t>(micros);
}

Interval ToInterval(int64_t months, int64_t days, Int128 micros) {
  const Interval span{static_cast<int32_t>(months), static_cast<int32_t>(days), static_cast<int64_t>(micros)};
  if (span.months != months || span.days != days || span.micros != micros || InfinityOf(span) != 0)
    TimeOutOfRange("interval");
  return span;
}

Interval Sum(const Interval& a, const Interval& b, int64_t sign) {
  if (InfinityOf(a) != 0 || InfinityOf(b) != 0)
    return InfiniteInterval(AddInfinities(InfinityOf(a), static_cast<int>(sign) * InfinityOf(b), "interval"));
  return ToInterval(a.months + sign * b.months, a.days + sign * b.days, a.micros + Int128{sign} * b.micros);
}

Int128 Length(const Interval& span) { return (Int128{span.months} * 30 + span.days) * kMicrosPerDay + span.micros; }

// As PostgreSQL's interval_mul: a fraction of a month becomes days, at 30 to the month, and a fraction of a day becomes
// time. Each is rounded to a millionth.
Interval Scale(const Interval& span, const auto& scaled) {
  const auto whole = [](double value, double limit) {
    const bool fits = value >= -limit && value < limit;  // False for NaN.
    if (!fits) TimeOutOfRange("interval");
    return std::trunc(value);
  };
  const auto rounded = [](double value) { return std::rint(value * 1e6) / 1e6; };
  const double months = whole(scaled(span.months), 0x1p31);
  const double days = whole(scaled(span.days), 0x1p31);
  const double month_days = rounded((scaled(span.months) - months) * 30);
  const double seconds = rounded((scaled(span.days) - days + month_days - std::trunc(month_days)) * 86400);
  const double carried = std::trunc(seconds / 86400);
  const double micros =
      whole(std::rint(scaled(static_cast<double>(span.micros)) + (seconds - carried * 86400) * 1e6), 0x1p63);
  return ToInterval(static_cast<int64_t>(months), static_cast<int64_t>(days + carried + std::trunc(month_days)),
                    static_cast<int64_t>(micros));
}

Interval Product(const Interval& span, double factor) {
  int direction = 0;
  if (factor != 0 && Length(span) != 0) direction = (factor < 0) == (Length(span) < 0) ? 1 : -1;
  const bool is_infinite = InfinityOf(span) != 0 || std::isinf(factor);
  if (std::isnan(factor) || (is_infinite && direction == 0)) TimeOutOfRange("interval");
  return is_infinite ? InfiniteInterval(direction) : Scale(span, [&](double part) { return part * factor; });
}

Interval Quotient(const Interval& span, double divisor) {
  if (divisor == 0) DivisionByZero();
  if (std::isnan(divisor) || (InfinityOf(span) != 0 && std::isinf(divisor))) TimeOutOfRange("interval");
  return InfinityOf(span) != 0 ? Product(span, divisor) : Scale(span, [&](double part) { return part / divisor; });
}

// Wide enough that only the whole sum can overflow.
struct IntervalSum {
  void Add(const Interval& span) {
    Merge(InfinityOf(span) != 0 ? IntervalSum{1, InfinityOf(span)}
                                : IntervalSum{1, 0, span.months, span.days, span.micros});
  }

  void Merge(const IntervalSum& other) {
    *this = {count + other.count, AddInfinities(infinity, other.infinity, "interval"), months + other.months,
             days + other.days, micros + other.micros};
  }

  Interval Total() const {
    const Interval finite = ToInterval(months, days, micros);  // PostgreSQL checks it even beside an infinity.
    return infinity != 0 ? InfiniteInterval(infinity) : finite;
  }

  int64_t count = 0;
  int infinity = 0;
  int64_t months = 0;
  int64_t days = 0;
  Int128 micros = 0;
};

// In microseconds, with years of 365.25 days.
Int128 Epoch(const Interval& span) {
  if (InfinityOf(span) != 0) return InfinityOf(span) * kInfiniteCount;
  return (Int128{span.months / 12} * 1461 + (Int128{span.months % 12} * 30 + span.days) * 4) * (kMicrosPerDay / 4) +
         span.micros;
}

// timestamp + interval. As in PostgreSQL, first the months and then the days are added in local time.
int64_t Shift(int64_t timestamp, const Interval& span, const Zone& zone) {
  if (InfinityOf(timestamp) != 0 || InfinityOf(span) != 0)
    return AddInfinities(InfinityOf(timestamp), InfinityOf(span), "timestamp") * kInfiniteTimestamp;
  const auto locally = [&](const auto& move) {
    const Int128 local = move(Int128{timestamp} + zone.OffsetAt(timestamp));
    timestamp = ToTimestamp(local - zone.OffsetOfLocal(local));
  };
  if (span.months != 0) locally([&](Int128 local) { return AddMonths(local, span.months); });
  if (span.days != 0) locally([&](Int128 local) { return local + Int128{span.days} * kMicrosPerDay; });
  return ToTimestamp(Int128{timestamp} + span.micros);
}

Interval Difference(int64_t a, int64_t b) {
  if (InfinityOf(a) != 0 || InfinityOf(b) != 0)
    return InfiniteInterval(AddInfinities(InfinityOf(a), -InfinityOf(b), "interval"));
  const int64_t micros = ToInterval(0, 0, Int128{a} - b).micros;
  return {0, static_cast<int32_t>(micros / kMicrosPerDay), micros % kMicrosPerDay};
}

int64_t Bin(const Interval& stride, int64_t timestamp, int64_t origin) {
  if (InfinityOf(timestamp) != 0) return timestamp;
  if (InfinityOf(origin) != 0 || InfinityOf(stride) != 0) TimeOutOfRange("origin or stride");
  if (stride.months != 0)
    throw Error(sqlstate::kFeatureNotSupported,
                "timestamps cannot be binned into intervals containing months or years");
  const int64_t width = ToInterval(0, 0, Length(stride)).micros;
  if (width <= 0) throw Error(sqlstate::kDatetimeOverflow, "stride must be greater than zero");
  return ToTimestamp(Int128{timestamp} - FloorMod(ToInterval(0, 0, Int128{timestamp} - origin).micros, width));
}

bool IncreasesMonotonically(TimeField field) {
  using enum TimeField;
  return field == kYear || field == kDecade || field == kCentury || field == kMillennium || field == kIsoYear ||
         field == kEpoch;
}

// As in PostgreSQL, date_trunc to less than a day keeps the UTC offset. For larger units it is looked up again.
bool TruncationKeepsOffset(TimeField field) {
  using enum TimeField;
  return field == kMicrosecond || field == kMillisecond || field == kSecond || field == kMinute || field == kHour;
}

// EXTRACT. Of an infinite value, a field that increases monotonically is infinite, and any other is NULL.
std::optional<int64_t> Field(TimeField field, Int128 local, int infinity) {
  if (infinity == 0) return Extract(local, field);
  return IncreasesMonotonically(field) ? std::optional(infinity * kInfiniteTimestamp) : std::nullopt;
}

// Converts local time to UTC. With `saturates`, which is for comparisons, a result beyond the range of timestamps is no
// error: it sorts after every finite timestamp and before infinity.
int64_t FromLocal(Int128 local, const Zone& zone, bool saturates) {
  const Int128 instant = local - zone.OffsetOfLocal(local);
  return saturates ? static_cast<int64_t>(std::min<Int128>(instant, kInfiniteTimestamp - 1)) : ToTimestamp(instant);
}

// EXTRACT from an interval, of its years, months, days, hours or minutes.
std::optional<int64_t> IntervalField(TimeField field, const Interval& span) {
  using enum TimeField;
  if (InfinityOf(span) != 0)
    return field == kMonth || field == kMinute ? std::nullopt : std::optional(InfinityOf(span) * kInfiniteTimestamp);
  if (field == kYear || field == kMonth) return field == kYear ? span.months / 12 : span.months % 12;
  if (field == kDay) return span.days;
  return field == kHour ? span.micros / kMicrosPerHour : span.micros / kMicrosPerMinute % 60;
}

// date_part computes fractions in floating point, so it may round otherwise than a cast of EXTRACT's numeric.
double FloatOfField(int64_t count, int32_t scale, bool is_epoch) {
  if (InfinityOf(count) != 0) return InfinityOf(count) * HUGE_VAL;
  if (scale == 0 || is_epoch) return static_cast<double>(count) / (scale == 0 ? 1 : 1e6);
  const auto [seconds, micros] = std::div(count, kMicrosPerSecond);
  return scale == 6 ? static_cast<double>(seconds) + static_cast<double>(micros) / 1e6
                    : static_cast<double>(seconds) * 1e3 + static_cast<double>(micros) / 1e3;
}

double FloatEpoch(const Interval& span) {
  if (InfinityOf(span) != 0) return InfinityOf(span) * HUGE_VAL;
  const auto [years, months] = std::div(span.months, 12);
  return static_cast<double>(span.micros) / 1e6 + 365.25 * 86400 * years + 30.0 * 86400 * months + 86400.0 * span.days;
}

// to_timestamp. PostgreSQL rounds the microseconds from its own epoch.
int64_t FromSeconds(double seconds) {
  constexpr int64_t kSecondsTo2000 = 946'684'800;
  constexpr double kBeyondAnyTimestamp = 1e13;
  if (std::isinf(seconds)) return seconds < 0 ? -kInfiniteTimestamp : kInfiniteTimestamp;
  if (std::isnan(seconds) || std::abs(seconds) > kBeyondAnyTimestamp) TimeOutOfRange("timestamp");
  return ToTimestamp(static_cast<Int128>(std::rint((seconds - kSecondsTo2000) * 1e6)) +
                     Int128{kSecondsTo2000} * kMicrosPerSecond);
}

Interval AgeOf(int64_t end, int64_t start, const Zone& zone) {
  if (InfinityOf(end) != 0 || InfinityOf(start) != 0) return Difference(end, start);
  const Age age = AgeBetween(Int128{end} + zone.OffsetAt(end), Int128{start} + zone.OffsetAt(start), end < start);
  return ToInterval(age.months, age.days, age.micros);
}

// Our functions take and return dates as days, and times as microseconds. These convert both ways without copying.
void AddReinterpretations(Registry& registry) {
  using enum duckdb::LogicalTypeId;
  const auto add = [&](const char* name, duckdb::LogicalTypeId from, duckdb::LogicalTypeId to) {
    registry.Add(name, duckdb::ScalarFunction(
                           {from}, to, [](duckdb::DataChunk& input, duckdb::ExpressionState&, duckdb::Vector& result) {
                             result.Reinterpret(input.data[0]);
                           }));
  };
  add("pg_count", DATE, INTEGER);
  for (const auto type : {TIME, TIMESTAMP, TIMESTAMP_TZ}) add("pg_count", type, BIGINT);
  add("pg_date", INTEGER, DATE);
  add("pg_timestamp", BIGINT, TIMESTAMP);
  add("pg_timestamptz", BIGINT, TIMESTAMP_TZ);
}

int64_t Midnight(int32_t date, Blob zone, bool saturates) {
  return InfinityOf(date) != 0 ? InfinityOf(date) * kInfiniteTimestamp
                               : FromLocal(Int128{date} * kMicrosPerDay, Zone(zone.bytes), saturates);
}

void AddDates(Registry& registry) {
  registry.AddFallible("pg_date_add", [](int32_t date, int64_t days) {
    if (InfinityOf(date) == 0 && (date + days < kFirstDay || date + days >= kEndDay)) TimeOutOfRange("date");
    return InfinityOf(date) != 0 ? date : static_cast<int32_t>(date + days);
  });
  registry.AddFallible("pg_date_subtract", [](int32_t a, int32_t b) {
    if (InfinityOf(a) != 0 || InfinityOf(b) != 0)
      throw Error(sqlstate::kDatetimeOverflow, "cannot subtract infinite dates");
    return a - b;
  });
  registry.Add("pg_date_at", [](int64_t timestamp, Blob zone) {
    if (InfinityOf(timestamp) != 0) return InfinityOf(timestamp) * kInfiniteDate;
    return static_cast<int32_t>(
        FloorDiv<Int128>(Int128{timestamp} + Zone(zone.bytes).OffsetAt(timestamp), kMicrosPerDay));
  });
  registry.AddFallible("pg_midnight",
                       [](int32_t date, Blob zone, bool saturates) { return Midnight(date, zone, saturates); });
  registry.Add("pg_date_field", [](int32_t field, int32_t date) -> std::optional<int64_t> {
    if (static_cast<TimeField>(field) == TimeField::kEpoch && InfinityOf(date) == 0) return int64_t{date} * 86400;
    return Field(static_cast<TimeField>(field), Int128{date} * kMicrosPerDay, InfinityOf(date));
  });
}

}  // namespace

void SetHasInfiniteIntervals(bool has_them) { has_infinite_intervals = has_them; }

void AddTimes(Registry& registry) {
  AddReinterpretations(registry);
  AddDates(registry);
  registry.Add("pg_interval", [](int64_t months, int64_t days, int64_t micros) {
    return Interval{static_cast<int32_t>(months), static_cast<int32_t>(days), micros};
  });
  registry.Add("pg_interval_key", [](const Interval& span) { return Length(span); });
  registry.AddFallible("pg_interval_add",
                       [](const Interval& a, const Interval& b, int64_t sign) { return Sum(a, b, sign); });
  registry.AddFallible("pg_interval_negate", [](const Interval& span) { return Sum({}, span, -1); });
  registry.AddFallible("pg_interval_scale", [](const Interval& span, double factor) { return Product(span, factor); });
  registry.AddFallible("pg_interval_divide",
                       [](const Interval& span, double divisor) { return Quotient(span, divisor); });
  registry.Add("pg_interval_epoch", [](const Interval& span) { return Epoch(span); });
  registry.Add("pg_interval_float_epoch", [](const Interval& span) { return FloatEpoch(span); });
  registry.Add("pg_interval_field",
               [](int32_t field, const Interval& span) { return IntervalField(static_cast<TimeField>(field), span); });
  registry.Add("pg_float_of_count",
               [](int64_t count, int32_t scale, bool is_epoch) { return FloatOfField(count, scale, is_epoch); });
  registry.AddFallible("pg_from_seconds", [](double seconds) { return FromSeconds(seconds); });
  registry.AddFallible("pg_age",
                       [](int64_t end, int64_t start, Blob zone) { return AgeOf(end, start, Zone(zone.bytes)); });
  registry.AddAggregate<IntervalSum, [](const IntervalSum& sum) { return std::optional(sum.Total()); }, Interval>(
      "pg_sum");
  registry.AddAggregate<IntervalSum,
                        [](const IntervalSum& sum) {
                          return std::optional(Quotient(sum.Total(), static_cast<double>(sum.count)));
                        },
                        Interval>("pg_avg");
  registry.AddFallible("pg_shift", [](int64_t timestamp, const Interval& span, int64_t sign, Blob zone) {
    return Shift(timestamp, sign > 0 ? span : Sum({}, span, -1), Zone(zone.bytes));
  });
  registry.AddFallible("pg_date_shift", [](int32_t date, const Interval& span, int64_t sign) {
    return Shift(Midnight(date, {}, /*saturates=*/false), sign > 0 ? span : Sum({}, span, -1), Zone({}));
  });
  registry.AddFallible("pg_difference", [](int64_t a, int64_t b) { return Difference(a, b); });
  registry.AddFallible("pg_bin", [](const Interval& stride, int64_t timestamp, int64_t origin) {
    return Bin(stride, timestamp, origin);
  });
  registry.AddFallible("pg_to_local", [](int64_t timestamp, Blob zone) {
    return InfinityOf(timestamp) != 0 ? timestamp
                                      : ToTimestamp(Int128{timestamp} + Zone(zone.bytes).OffsetAt(timestamp));
  });
  registry.AddFallible("pg_from_local", [](int64_t local, Blob zone, bool saturates) {
    return InfinityOf(local) != 0 ? local : FromLocal(local, Zone(zone.bytes), saturates);
  });
  registry.AddFallible("pg_truncate", [](int32_t field, int64_t timestamp, Blob periods) {
    if (InfinityOf(timestamp) != 0) return timestamp;
    const Zone zone(periods.bytes);
    const int64_t offset = zone.OffsetAt(timestamp);
    const Int128 local = Truncate(Int128{timestamp} + offset, static_cast<TimeField>(field));
    const bool keeps_offset = TruncationKeepsOffset(static_cast<TimeField>(field));
    return ToTimestamp(local - (keeps_offset ? offset : zone.OffsetOfLocal(local)));
  });
  registry.Add("pg_time_field", [](int32_t field, int64_t timestamp, Blob zone) -> std::optional<int64_t> {
    if (static_cast<TimeField>(field) == TimeField::kEpoch) return timestamp;
    return Field(static_cast<TimeField>(field), Int128{timestamp} + Zone(zone.bytes).OffsetAt(timestamp),
                 InfinityOf(timestamp));
  });
}

}  // namespace firn::engine
