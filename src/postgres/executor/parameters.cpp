#include "postgres/executor/parameters.h"

#include <limits>
#include <map>

#include "common/text.h"
#include "postgres/planner/translator.h"
#include "postgres/table/row_codec.h"
#include "postgres/types/decimal.h"
#include "postgres/types/encode.h"
#include "postgres/types/epoch.h"

namespace firn {
namespace {

using iceberg::Kind;
using iceberg::Literal;
using iceberg::Predicate;
using Use = ParameterSpec::Use;

// DuckDB's infinities, which no stored value reaches.
constexpr int64_t kBeyondDates = std::numeric_limits<int32_t>::max();
constexpr int64_t kBeyondTimestamps = std::numeric_limits<int64_t>::max();
// Separate values let DuckDB skip row groups, but it is slow to bind very many.
constexpr size_t kLongestSpeltList = 1000;
constexpr int64_t kLargestLimit = int64_t{1} << 60;

// For a value between `floor` and the next one up.
template <class T>
T Between(T floor, Use use, T beyond) {
  return use == Use::kEquals ? beyond : use == Use::kRoundUp ? floor + 1 : floor;
}

Literal ConvertDecimal(const ParameterSpec& spec, Datum value) {
  const ScaledNumeric scaled = Pg(ScaleNumeric, value, spec.target.precision, spec.target.scale);
  const Int128 beyond = PowerOfTen(spec.target.precision);
  if (scaled.size != ScaledNumeric::Size::kFits) return scaled.Signed(beyond);  // NaN is above all numbers.
  if (!scaled.inexact) return scaled.Signed(scaled.magnitude);
  return Between(scaled.negative ? -scaled.magnitude - 1 : scaled.magnitude, spec.use, beyond);
}

// As PostgreSQL's comparisons of mixed types convert it.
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
  if (TIMESTAMP_IS_NOBEGIN(timestamp)) return -kBeyondTimestamps;
  return timestamp >= kTimestampLimit - kEpochShiftMicros ? kBeyondTimestamps : timestamp + kEpochShiftMicros;
}

Literal ConvertDate(const ParameterSpec& spec, Oid type, Datum value) {
  const int64_t count = type == DATEOID ? DatumGetDateADT(value) : DatumGetTimestamp(value);
  if (type == DATEOID ? DATE_NOT_FINITE(count) : TIMESTAMP_NOT_FINITE(count))
    return count < 0 ? -kBeyondDates : kBeyondDates;
  const int64_t per_day = type == DATEOID ? 1 : kMicrosPerDay;
  const int64_t day = FloorDiv(count, per_day) + kEpochShiftDays;
  return count % per_day == 0 ? day : Between(day, spec.use, kBeyondDates);
}

Literal ConvertRowCount(Use use, int64_t count) {
  if (count >= 0) return std::min(count, kLargestLimit);
  if (use == Use::kLimit) throw Error(sqlstate::kInvalidLimit, "LIMIT must not be negative");
  throw Error(sqlstate::kInvalidOffset, "OFFSET must not be negative");
}

Literal Convert(const ParameterSpec& spec, const Codec& codec, Datum value) {
  if (spec.use == Use::kLimit || spec.use == Use::kOffset) return ConvertRowCount(spec.use, DatumGetInt64(value));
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

// Stands in for an unknown value. With NULL, the engine would show the plan of a query that returns nothing.
Literal Placeholder(const iceberg::Type& type) {
  const bool is_bytes = type.kind == Kind::kString || type.kind == Kind::kBinary;
  if (is_bytes) return "?";
  return iceberg::DecodeLiteral(type, std::string(protocol::Column::For(type).width, '\0'));
}

class Binder {
 public:
  Binder(const EnginePlan& plan, const std::vector<ParameterValues>& values, protocol::QueryRequest& request)
      : plan_(plan), values_(values), request_(request) {}

  std::string Sql() {
    std::string sql;
    std::string_view rest = plan_.sql;
    for (size_t open = 0; (open = rest.find('{')) != std::string_view::npos;) {
      const size_t close = rest.find('}', open);
      const size_t index = std::stoul(std::string(rest.substr(open + 1, close - open)));
      sql += rest.substr(0, open);
      sql += rest[close - 1] != '?' ? References(index) : values_[index] && values_[index]->empty() ? "FALSE" : "TRUE";
      rest.remove_prefix(close + 1);
    }
    return sql += rest;
  }

  Predicate Pruning(Predicate predicate, const TableLayout& layout) const {
    for (Predicate& operand : predicate.operands) operand = Pruning(std::move(operand), layout);
    if (const auto column = layout.Find(static_cast<AttrNumber>(predicate.field)))
      predicate.field = layout.schema()[*column].id;
    if (predicate.values.empty()) return predicate;
    const ParameterValues& values = values_[std::get<int64_t>(predicate.values[0])];
    if (!values) return {Predicate::Op::kUnknown};
    predicate.values = *values;
    return predicate;
  }

 private:
  const std::string& References(size_t index) {
    std::string& sql = references_[index];
    if (!sql.empty()) return sql;
    const ParameterSpec& spec = plan_.parameters[index];
    const bool is_row_count = spec.use == Use::kLimit || spec.use == Use::kOffset;
    if (values_[index] && values_[index]->size() > kLongestSpeltList) {
      request_.parameters.push_back({spec.target, *values_[index], /*is_list=*/true});
      return sql = std::format("SELECT unnest(${})", request_.parameters.size());
    }
    std::vector<std::string> parts;
    for (Literal& value :
         values_[index].value_or(std::vector{is_row_count ? Literal{int64_t{1}} : Placeholder(spec.target)})) {
      request_.parameters.push_back({spec.target, {std::move(value)}});
      parts.push_back(CastTo(std::format("${}", request_.parameters.size()), spec.target));
    }
    return sql = parts.empty() ? "NULL" : Join(parts, ", ");
  }

  const EnginePlan& plan_;
  const std::vector<ParameterValues>& values_;
  protocol::QueryRequest& request_;
  std::map<size_t, std::string> references_;
};

}  // namespace

std::vector<Literal> ConvertParameter(const ParameterSpec& spec, Oid type, Datum value, bool is_null) {
  if (is_null) return {Literal{}};
  const Codec codec = Codec::For(type, -1, CurrentMemoryContext);
  if (!spec.is_list) return {Convert(spec, codec, value)};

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
  return values;
}

protocol::QueryRequest BindPlan(const EnginePlan& plan, const TableLayout& layout,
                                const std::vector<ParameterValues>& values) {
  protocol::QueryRequest request;
  Binder binder(plan, values, request);
  request.sql = binder.Sql();
  protocol::TableScan& scan = request.scans.emplace_back();
  scan.predicate = binder.Pruning(plan.pruning, layout);
  scan.take_whole_files = plan.deletes_matches;
  for (const AttrNumber attnum : plan.attnums) {
    const auto column = layout.Find(attnum);
    if (!column) throw InternalError("a plan names a column that its Iceberg table no longer has");
    scan.columns.push_back(layout.schema()[*column]);
    scan.columns.back().name = EngineName(layout, *column);
  }
  return request;
}

}  // namespace firn
