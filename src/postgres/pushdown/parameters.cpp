#include "postgres/pushdown/parameters.h"

#include <cmath>
#include <limits>
#include <map>

#include "common/text.h"
#include "postgres/pushdown/operand.h"
#include "postgres/table/row_codec.h"
#include "postgres/types/decimal.h"
#include "postgres/types/encode.h"
#include "postgres/types/epoch.h"
#include "postgres/types/locale_tables.h"
#include "protocol/engine_values.h"

namespace firn {
namespace {

using iceberg::Kind;
using iceberg::Literal;
using iceberg::Predicate;
using Use = ParameterSpec::Use;

using protocol::kInfiniteDate;
using protocol::kInfiniteTimestamp;
// An IN list of separate parameters lets DuckDB skip row groups, but very many are slow to bind. A longer list is sent
// as one parameter.
constexpr size_t kMaxSeparateValues = 1000;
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

// Stands in for a value that EXPLAIN does not know. With NULL, DuckDB would optimize the query to an empty result.
Literal Placeholder(const iceberg::Type& type) {
  std::array<char, 18> space{};
  if (type.kind == Kind::kBinary) return std::string(protocol::PackNumeric(1, 0, space));
  if (type.kind == Kind::kString) return "?";
  return iceberg::DecodeLiteral(type, std::string(protocol::Column::For(type).width, '\0'));
}

// DuckDB merges two expressions if their constants compare equal, as 0 and -0 do. So -0 is sent as a function call.
bool IsNegativeZero(const Literal& value) {
  const auto* number = std::get_if<double>(&value);
  return number != nullptr && *number == 0 && std::signbit(*number);
}

// A plan names fields by their attribute numbers. 0 stands for none.
iceberg::FieldId FieldIdOf(const TableLayout& layout, int attnum) {
  const auto column = layout.Find(static_cast<AttrNumber>(attnum));
  return column ? layout.schema()[*column].id : attnum;
}

// Replaces the placeholders of EnginePlan::sql by DuckDB's $N, and adds their values to the request.
class Binder {
 public:
  Binder(const EnginePlan& plan, const std::vector<ParameterValues>& values, protocol::QueryRequest& request)
      : plan_(plan), values_(values), request_(request) {}

  std::string Sql() {
    std::string sql;
    std::string_view rest = plan_.sql;
    for (size_t open = rest.find('{'); open != std::string_view::npos; open = rest.find('{')) {
      const size_t close = rest.find('}', open);
      sql += rest.substr(0, open);
      sql += Replacement(std::string(rest.substr(open + 1, close - open - 1)));
      rest.remove_prefix(close + 1);
    }
    sql += rest;
    return sql;
  }

  Predicate Pruning(Predicate predicate, const TableLayout& layout) const {
    for (Predicate& operand : predicate.operands) operand = Pruning(std::move(operand), layout);
    predicate.field = FieldIdOf(layout, predicate.field);
    if (predicate.values.empty()) return predicate;
    const ParameterValues& values = values_[std::get<int64_t>(predicate.values[0])];
    if (!values) return {Predicate::Op::kUnknown};
    predicate.values = *values;
    return predicate;
  }

  // None if LIMIT is NULL or unknown.
  std::optional<protocol::FirstRows> FirstRows(const FirstRowsSpec& spec, const TableLayout& layout) const {
    protocol::FirstRows first = spec.order;
    first.field = FieldIdOf(layout, first.field);
    for (const int32 index : spec.count_parameters) {
      const ParameterValues& count = values_[index];
      if (!count || iceberg::IsNull(count->at(0))) return std::nullopt;
      first.count += std::get<int64_t>(count->at(0));
    }
    return first;
  }

 private:
  std::string Replacement(const std::string& placeholder) {
    if (placeholder == "I") return DateStyle == USE_ISO_DATES ? "TRUE" : "FALSE";
    if (placeholder[0] == 'C' || placeholder[0] == 'E') return FromCatalog(placeholder);
    const size_t index = std::stoul(placeholder);
    if (placeholder.ends_with('?')) return values_[index] && values_[index]->empty() ? "FALSE" : "TRUE";
    return placeholder.ends_with('*') ? AsList(index) : References(index);
  }

  const std::string& FromCatalog(const std::string& placeholder) {
    std::string& sql = from_catalog_[placeholder];
    if (!sql.empty()) return sql;
    const auto object = static_cast<Oid>(std::stoul(placeholder.substr(1)));
    if (placeholder[0] == 'C') {
      const Buffer collation = protocol::Encode(CollationForEngine(object).value());
      request_.parameters.push_back({{Kind::kBinary}, {std::string(collation.view())}});
    } else {
      const std::vector<std::string> labels = EnumLabels(object);
      request_.parameters.push_back({{Kind::kString}, {labels.begin(), labels.end()}, /*is_list=*/true});
    }
    return sql = std::format("${}", request_.parameters.size());
  }

  std::string AsList(size_t index) {
    const iceberg::Type& type = plan_.parameters[index].target;
    request_.parameters.push_back({type, values_[index].value_or(std::vector{Placeholder(type)}), /*is_list=*/true});
    return std::format("${}", request_.parameters.size());
  }

  // The SQL for {N}. A parameter that occurs several times is added to the request once.
  const std::string& References(size_t index) {
    std::string& sql = references_[index];
    if (sql.empty()) sql = AddToRequest(index);
    return sql;
  }

  std::string AddToRequest(size_t index) {
    const ParameterSpec& spec = plan_.parameters[index];
    const bool is_row_count = spec.use == Use::kLimit || spec.use == Use::kOffset;
    if (spec.use == Use::kArray) {
      // The last value is no element: it says whether the array itself is NULL.
      const std::vector<Literal> values = values_[index].value_or(std::vector{Placeholder(spec.target), Literal{true}});
      if (iceberg::IsNull(values.back())) return "NULL";
      request_.parameters.push_back({spec.target, {values.begin(), values.end() - 1}, /*is_list=*/true});
      return std::format("${}", request_.parameters.size());
    }
    if (values_[index] && values_[index]->size() > kMaxSeparateValues)
      return std::format("SELECT unnest({})", AsList(index));
    if (spec.use == Use::kValue && values_[index] && IsNegativeZero(values_[index]->at(0)))
      return CastTo("pg_negative_zero()", spec.target);
    const Literal placeholder = is_row_count ? Literal{int64_t{1}} : Placeholder(spec.target);
    const size_t count = spec.use == Use::kInterval ? 3 : 1;
    std::vector<std::string> parts;
    for (Literal& value : values_[index].value_or(std::vector<Literal>(count, placeholder))) {
      request_.parameters.push_back({spec.target, {std::move(value)}});
      parts.push_back(CastTo(std::format("${}", request_.parameters.size()), spec.target));
    }
    return parts.empty() ? "NULL" : Join(parts, ", ");
  }

  const EnginePlan& plan_;
  const std::vector<ParameterValues>& values_;
  protocol::QueryRequest& request_;
  std::map<size_t, std::string> references_;
  std::map<std::string, std::string> from_catalog_;
};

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

iceberg::Schema InputSchema(const std::vector<ColumnSpec>& columns) {
  iceberg::Schema schema;
  for (const ColumnSpec& column : columns) {
    schema.push_back({.name = std::format("c{}", column.column),
                      .type = Codec::ForEngine(column.type, column.typmod, CurrentMemoryContext).type});
  }
  if (schema.empty()) schema.push_back({.name = "unused", .type = {Kind::kBoolean}});  // DuckDB needs a column.
  return schema;
}

protocol::QueryRequest BindPlan(const EnginePlan& plan, const std::vector<SharedLayout>& layouts,
                                const std::vector<ParameterValues>& values) {
  protocol::QueryRequest request;
  Binder binder(plan, values, request);
  request.sql = binder.Sql();
  for (const ScanSpec& spec : plan.scans) {
    const TableLayout& layout = *layouts.at(request.scans.size());
    protocol::TableScan& scan = request.scans.emplace_back();
    scan.part_of = spec.part_of;
    if (scan.part_of) continue;
    scan.predicate = binder.Pruning(spec.pruning, layout);
    scan.take_whole_files = plan.rows.deletes_matches || !spec.summaries.empty();
    for (const auto& [kind, attnum] : spec.summaries) scan.summaries.push_back({kind, FieldIdOf(layout, attnum)});
    if (spec.first_rows) scan.first_rows = binder.FirstRows(*spec.first_rows, layout);
    for (const AttrNumber attnum : spec.attnums) {
      const auto column = layout.Find(attnum);
      if (!column) throw InternalError("a plan names a column that its Iceberg table no longer has");
      scan.columns.push_back(layout.schema()[*column]);
      scan.columns.back().name = EngineName(layout, *column);
    }
  }
  for (const std::vector<ColumnSpec>& columns : plan.inputs) request.inputs.push_back({InputSchema(columns)});
  for (const CallSpec& call : plan.calls)
    request.calls.push_back(Codec::ForEngine(call.result_type, -1, CurrentMemoryContext).type);
  return request;
}

}  // namespace firn
