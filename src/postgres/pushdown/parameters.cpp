#include "postgres/pushdown/parameters.h"

#include <cmath>
#include <limits>

#include "postgres/types/decimal.h"
#include "postgres/types/encode.h"
#include "postgres/types/epoch.h"
#include "postgres/types/locale_tables.h"
#include "protocol/engine_values.h"

namespace firn {
namespace {

using iceberg::Kind;
using iceberg::Literal;
using Use = ParameterSpec::Use;

using protocol::kInfiniteDate;
using protocol::kInfiniteTimestamp;
constexpr int64_t kLargestLimit = int64_t{1} << 60;

// What to compare a column with in place of a value that lies between `floor` and `floor + 1`. See ParameterSpec::Use.
// No row has the value `beyond`.
template <class T>
T RoundForComparison(T floor, Use use, T beyond) {
  if (use == Use::kEquals) return beyond;
  return use == Use::kRoundUp ? floor + 1 : floor;
}

Literal ConvertDecimal(const ParameterSpec& spec, Datum value) {
  const ScaledNumeric scaled = Pg(ScaleNumeric, value, spec.target.precision, spec.target.scale);
  const Int128 beyond = PowerOfTen(spec.target.precision);
  if (scaled.size != ScaledNumeric::Size::kFits) return scaled.Signed(beyond);  // NaN is above all numbers.
  if (!scaled.inexact) return scaled.Signed(scaled.magnitude);
  return RoundForComparison(scaled.negative ? -scaled.magnitude - 1 : scaled.magnitude, spec.use, beyond);
}

// Converts a date or timestamp as PostgreSQL's cross-type comparisons do, without an error on overflow.
Timestamp ToTimestamp(Oid type, Datum value, bool with_zone) {
  return Pg([&] {
    int overflow = 0;
    if (type == DATEOID) {
      const DateADT date = DatumGetDateADT(value);
      return with_zone ? date2timestamptz_opt_overflow(date, &overflow) : date2timestamp_opt_overflow(date, &overflow);
    }
    const Timestamp timestamp = DatumGetTimestamp(value);
    return type == TIMESTAMPOID && with_zone ? timestamp2timestamptz_opt_overflow(timestamp, &overflow) : timestamp;
  });
}

Literal ConvertTimestamp(const ParameterSpec& spec, Oid type, Datum value) {
  const Timestamp timestamp = ToTimestamp(type, value, spec.target.kind == Kind::kTimestampTz);
  const bool is_infinite =
      type == DATEOID ? DATE_NOT_FINITE(DatumGetDateADT(value)) : TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value));
  const int64_t furthest = is_infinite ? kInfiniteTimestamp : kInfiniteTimestamp - 1;
  return static_cast<int64_t>(
      std::clamp<Int128>(Int128{timestamp} + (timestamp < MIN_TIMESTAMP ? 0 : kEpochShiftMicros), -furthest, furthest));
}

Literal ConvertDate(const ParameterSpec& spec, Oid type, Datum value) {
  const int64_t count = type == DATEOID ? DatumGetDateADT(value) : DatumGetTimestamp(value);
  if (type == DATEOID ? DATE_NOT_FINITE(count) : TIMESTAMP_NOT_FINITE(count))
    return int64_t{count < 0 ? -kInfiniteDate : kInfiniteDate};
  const int64_t per_day = type == DATEOID ? 1 : kMicrosPerDay;
  const int64_t day = FloorDiv(count, per_day) + kEpochShiftDays;
  return count % per_day == 0 ? day : RoundForComparison(day, spec.use, int64_t{kInfiniteDate - 1});
}

// The first or last whole year that may meet a comparison with a number. None if that is no year.
std::optional<int64_t> YearBound(const ParameterSpec& spec, Oid type, Datum value) {
  const bool is_earliest = spec.use == Use::kEarliest;
  const bool rounds_down = is_earliest == spec.is_strict;
  const double year = Pg([&] {
    if (type == NUMERICOID) {
      const Datum whole = DirectFunctionCall1(rounds_down ? numeric_floor : numeric_ceil, value);
      return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, whole));
    }
    if (type == FLOAT4OID || type == FLOAT8OID) {
      const double number = type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value);
      return rounds_down ? std::floor(number) : std::ceil(number);
    }
    return static_cast<double>(type == INT8OID ? DatumGetInt64(value) : DatumGetInt32(value));
  });
  return std::abs(year) < PG_INT32_MAX ? std::optional(static_cast<int64_t>(year)) : std::nullopt;
}

// For kEarliest and kLatest.
Literal ConvertToTimeBound(const ParameterSpec& spec, Oid type, Datum value) {
  const bool is_earliest = spec.use == Use::kEarliest;
  const int sign = is_earliest ? 1 : -1;
  std::optional<int64_t> bound;
  if (!spec.steps.empty() && spec.steps.back().kind == TimeStep::Kind::kYear) {
    bound = YearBound(spec, type, value);
  } else {
    const ParameterSpec as_compared{{spec.compares_instants ? Kind::kTimestampTz : Kind::kTimestamp}};
    bound = std::get<int64_t>(ConvertTimestamp(as_compared, type, value));
    if (std::abs(*bound) >= kInfiniteTimestamp - 1) bound.reset();
  }
  if (bound) bound = UndoSteps(spec.steps, *bound + (spec.is_strict ? sign : 0), is_earliest);
  const bool is_date = spec.target.kind == Kind::kDate;
  if (!bound) return -sign * (is_date ? kInfiniteDate : kInfiniteTimestamp);
  return is_date ? FloorDiv(*bound + (is_earliest ? kMicrosPerDay - 1 : 0), kMicrosPerDay) : *bound;
}

// What every text starts with that is LIKE `pattern`.
std::string FixedPrefix(std::string_view pattern) {
  std::string prefix;
  for (size_t i = 0; i < pattern.size() && pattern[i] != '%' && pattern[i] != '_'; ++i) {
    if (pattern[i] == '\\') ++i;
    if (i < pattern.size()) prefix += pattern[i];
  }
  return prefix;
}

Literal ConvertRowCount(Use use, int64_t count) {
  if (count >= 0) return std::min(count, kLargestLimit);
  if (use == Use::kLimit) throw Error(sqlstate::kInvalidLimit, "LIMIT must not be negative");
  throw Error(sqlstate::kInvalidOffset, "OFFSET must not be negative");
}

// Pads the text as a char(n) column does. Text that is longer than n stays so, and then equals no row's.
std::string Padded(std::string text, size_t length) {
  text.erase(text.find_last_not_of(' ') + 1);
  const size_t characters =
      std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80 || GetDatabaseEncoding() == PG_SQL_ASCII; });
  return text.append(length - std::min(length, characters), ' ');
}

std::string LocaleTable(const ParameterSpec& spec, Datum value, bool is_null) {
  const auto table = spec.use == Use::kZone ? ZoneTable(is_null ? nullptr : ToServerText(TextOf(value)))
                                            : CaseTable(DatumGetObjectId(value), spec.use == Use::kUpper);
  if (table) return *table;
  throw Error(sqlstate::kFeatureNotSupported, "a time zone has changed its meaning since the statement was planned", {},
              "Prepare the statement again.");
}

Literal Convert(const ParameterSpec& spec, const Codec& codec, Datum value) {
  if (spec.use == Use::kLimit || spec.use == Use::kOffset) return ConvertRowCount(spec.use, DatumGetInt64(value));
  if (spec.use == Use::kEarliest || spec.use == Use::kLatest) return ConvertToTimeBound(spec, codec.base_type, value);
  constexpr char kAboveAllText = '\xff';  // No byte of UTF-8.
  if (spec.use == Use::kFirstLike) return FixedPrefix(TextOf(value));
  if (spec.use == Use::kLastLike) return FixedPrefix(TextOf(value)) + kAboveAllText;
  if (spec.use == Use::kLastWithPrefix) return TextOf(value) + kAboveAllText;
  if (spec.pad_to > 0) return Padded(TextOf(value), spec.pad_to);
  if (spec.use == Use::kValue && spec.target.kind != Kind::kDecimal) return ToLiteral(codec, value, /*clamp=*/false);
  switch (spec.target.kind) {
    case Kind::kDecimal:
      return ConvertDecimal(spec, value);
    case Kind::kDate:
      return ConvertDate(spec, codec.base_type, value);
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return ConvertTimestamp(spec, codec.base_type, value);
    case Kind::kTime:
      return int64_t{DatumGetTimeADT(value)};  // 24:00:00 too.
    default:
      return ToLiteral(codec, value, /*clamp=*/false);
  }
}

}  // namespace

std::vector<Literal> ConvertParameter(const ParameterSpec& spec, Oid type, Datum value, bool is_null) {
  if (spec.use == Use::kZone || spec.use == Use::kUpper || spec.use == Use::kLower)
    return {LocaleTable(spec, value, is_null)};
  if (is_null) return std::vector<Literal>(spec.use == Use::kInterval ? 3 : 1);
  if (spec.use == Use::kInterval)
    return {int64_t{DatumGetIntervalP(value)->month}, int64_t{DatumGetIntervalP(value)->day},
            DatumGetIntervalP(value)->time};
  const Codec codec = Codec::ForEngine(type, -1, CurrentMemoryContext);
  if (!spec.is_list && spec.use != Use::kArray) return {Convert(spec, codec, value)};

  const Codec& element = codec.members.at(0);
  Datum* items = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  Pg([&] {
    ArrayType* array = DatumGetArrayTypeP(value);
    deconstruct_array(array, ARR_ELEMTYPE(array), element.length, element.by_value, element.alignment, &items, &nulls,
                      &count);
  });
  std::vector<Literal> values;
  values.reserve(count);
  for (int i = 0; i < count; ++i) values.push_back(nulls[i] ? Literal{} : Convert(spec, element, items[i]));
  if (spec.use == Use::kArray) values.emplace_back(true);  // A NULL array ends in NULL instead.
  return values;
}

}  // namespace firn
