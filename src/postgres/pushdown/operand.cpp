#include "postgres/pushdown/operand.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "postgres/pg/support.h"
#include "postgres/pg/versions/results.h"
#include "postgres/types/locale_tables.h"

namespace firn {
namespace {

using iceberg::Kind;

std::string EngineTypeName(const iceberg::Type& type) {
  static const std::map<Kind, std::string> differing = {
      {Kind::kLong, "BIGINT"}, {Kind::kString, "VARCHAR"}, {Kind::kBinary, "BLOB"}};
  if (type.kind == Kind::kList) return EngineTypeName(type.fields[0].type) + "[]";
  if (type.kind != Kind::kStruct)
    return differing.contains(type.kind) ? differing.at(type.kind) : iceberg::TypeName(type);
  std::vector<std::string> members;
  members.reserve(type.fields.size());
  for (const iceberg::Field& member : type.fields)
    members.push_back(std::format("m{} {}", members.size(), EngineTypeName(member.type)));
  return "STRUCT(" + Join(members, ", ") + ")";
}

// None if the engine has no decimal that holds both.
std::optional<iceberg::Type> CommonDecimal(const iceberg::Type& a, const iceberg::Type& b) {
  const int scale = std::max(a.scale, b.scale);
  const int precision = std::max(a.precision - a.scale, b.precision - b.scale) + scale;
  const bool fits = a.kind == Kind::kDecimal && b.kind == Kind::kDecimal && precision <= iceberg::kMaxDecimalPrecision;
  return fits ? std::optional(iceberg::Type{Kind::kDecimal, precision, scale}) : std::nullopt;
}

std::string InForm(const Operand& value, const iceberg::Type& type) {
  return EngineTypeName(value.type) == EngineTypeName(type) ? value.sql : CastTo(value.sql, type);
}

// A DECIMAL's display scale is that of its type. So numerics of different scales become BLOBs, which each keep theirs.
Operand CommonForm(Operand form, const Operand& other) {
  if (form.base_type == NUMERICOID) {
    const auto decimal = form.storage == other.storage && form.type.scale == other.type.scale
                             ? CommonDecimal(form.type, other.type)
                             : std::nullopt;
    if (!decimal) return Operand::Of("", NUMERICOID);
    return form.storage == Storage::kDecimal ? Operand::Decimal("", decimal->precision, decimal->scale, false) : form;
  }
  if (form.origin != other.origin || form.storage != other.storage ||
      EngineTypeName(form.type) != EngineTypeName(other.type) ||
      (form.storage == Storage::kArray && form.typmod != other.typmod)) {
    throw NotPushable{"values of type " + TypeNameOf(form.base_type) + " are stored in different forms"};
  }
  if (form.typmod != other.typmod) form.typmod = -1;
  return form;
}

// bpchar ignores trailing spaces.
std::string Unpadded(const Operand& value) { return value.IsText() ? value.sql : "pg_unpad(" + value.sql + ")"; }

}  // namespace

Operand Operand::Of(std::string sql, const Codec& codec) {
  return {.sql = std::move(sql),
          .storage = codec.storage,
          .type = codec.type,
          .base_type = codec.base_type,
          .typmod = codec.typmod};
}

Operand Operand::Of(std::string sql, Oid type, bool can_fail) {
  return Of("", Codec::ForEngine(type, -1, CurrentMemoryContext)).With(std::move(sql), can_fail);
}

Operand Operand::Decimal(std::string sql, int precision, int scale, bool can_fail) {
  return {std::move(sql),
          Storage::kDecimal,
          {Kind::kDecimal, precision, scale},
          NUMERICOID,
          NumericTypmod(precision, scale),
          can_fail};
}

Operand Operand::With(std::string other_sql, bool other_can_fail) const {
  return {.sql = std::move(other_sql),
          .storage = storage,
          .type = type,
          .base_type = base_type,
          .typmod = typmod,
          .can_fail = other_can_fail,
          .is_stored = is_stored,
          .is_as_printed = is_as_printed,
          .origin = origin,
          .explain_expr = explain_expr};
}

Operand Operand::Null() const {
  Operand null = With(CastTo("NULL", type));
  null.is_null = null.is_stored = true;
  return null;
}

ColumnSpec Operand::AsColumn(int32 index) const {
  const int32 stored_typmod = storage == Storage::kDecimal ? NumericTypmod(type.precision, type.scale) : typmod;
  return {index, index, base_type, stored_typmod, origin, storage == Storage::kNumeric};
}

std::string CastTo(const std::string& sql, const iceberg::Type& type) {
  return std::format("CAST({} AS {})", sql, EngineTypeName(type));
}

Operand ToNumeric(const Operand& number) {
  if (number.storage == Storage::kNumeric) return number;
  // A numeric that would need more than 38 digits as an Iceberg decimal is stored as text.
  if (number.storage == Storage::kOutputText)
    return Operand::Of("pg_numeric_of_text(" + number.sql + ")", NUMERICOID, number.can_fail);
  const std::string digits = number.IsInteger() ? CastTo(number.sql, {Kind::kLong}) : "pg_unscaled(" + number.sql + ")";
  const char* function = number.storage == Storage::kUnconstrainedNumeric ? "pg_numeric_trimmed" : "pg_numeric";
  return Operand::Of(std::format("{}({}, {})", function, digits, number.type.scale), NUMERICOID, number.can_fail);
}

Operand Unify(std::vector<Operand>& values) {
  const auto first = std::ranges::find(values, false, &Operand::is_null);
  Operand form = (first == values.end() ? values.at(0) : *first).With("");
  for (const Operand& value : values) {
    if (!value.is_null) form = CommonForm(form, value);
  }
  form.is_stored = std::ranges::all_of(values, &Operand::is_stored);
  form.is_as_printed = std::ranges::all_of(values, &Operand::is_as_printed);
  form.can_fail = std::ranges::any_of(values, &Operand::can_fail);
  const bool is_blob = form.storage == Storage::kNumeric;
  for (Operand& value : values) {
    if (value.is_null) {
      value = form.Null();
    } else {
      value = form.With(is_blob ? ToNumeric(value).sql : InForm(value, form.type), value.can_fail);
    }
  }
  return form;
}

void RequireDeterministic(Oid collation) {
  if (!OidIsValid(collation) || !Pg(get_collation_isdeterministic, collation))
    throw NotPushable{"text under a nondeterministic collation"};
}

std::string ComparisonKey(const Operand& value, Oid collation, bool is_ordered) {
  if (ComparesAsStored(value.storage)) return value.sql;
  if (value.base_type == NUMERICOID) return "pg_numeric_key(" + ToNumeric(value).sql + ")";
  if (value.storage == Storage::kInterval) return "pg_interval_key(" + value.sql + ")";
  if (value.IsText() || value.base_type == BPCHAROID) {
    RequireDeterministic(collation);
    if (is_ordered && (GetDatabaseEncoding() != PG_UTF8 || !OrdersByBytes(collation))) {
      throw NotPushable{"the order of text under collation " + Quoted(ToUtf8(Pg(get_collation_name, collation)))};
    }
    // Values of one char(n) are padded alike, so for equality they need no trimming.
    return value.typmod > 0 && !is_ordered ? value.sql : Unpadded(value);
  }
  if (value.base_type == INETOID || value.base_type == CIDROID)
    return value.is_as_printed && !is_ordered ? value.sql : "pg_inet_key(" + value.sql + ")";
  if (Pg(type_is_enum, value.base_type))
    return is_ordered ? std::format("list_position({{E{}}}, {})", value.base_type, value.sql) : value.sql;
  if (!is_ordered && value.storage == Storage::kJsonb) return "pg_jsonb_key(" + value.sql + ")";
  throw NotPushable{std::format("the {} of type {}", is_ordered ? "order" : "equality", TypeNameOf(value.base_type))};
}

std::optional<std::string> LinguisticCollation(const Operand& value, Oid collation) {
  if (!value.IsText() && value.base_type != BPCHAROID) return std::nullopt;
  RequireDeterministic(collation);
  if (GetDatabaseEncoding() != PG_UTF8 || OrdersByBytes(collation) || !CollationForEngine(collation))
    return std::nullopt;
  return std::format("{{C{}}}", collation);
}

std::string SortKey(const Operand& value, Oid collation) {
  const std::optional<std::string> linguistic = LinguisticCollation(value, collation);
  if (!linguistic) return ComparisonKey(value, collation, /*is_ordered=*/true);
  const bool has_keys = !CollationForEngine(collation).value().icu_library.empty();
  return std::format("pg_collation_{}({}, {})", has_keys ? "key" : "rank", Unpadded(value), *linguistic);
}

bool SortsByRanks(const std::string& sql) { return sql.find("pg_collation_rank(") != std::string::npos; }

std::pair<std::string, std::string> ComparisonKeys(Operand a, Operand b, Oid collation, bool is_ordered) {
  if (const auto linguistic = is_ordered ? LinguisticCollation(a, collation) : std::nullopt)
    return {std::format("pg_collate({}, {}, {})", Unpadded(a), Unpadded(b), *linguistic), "0"};
  if (a.base_type == NUMERICOID) {
    if (const auto decimal = CommonDecimal(a.type, b.type)) return {InForm(a, *decimal), InForm(b, *decimal)};
    a = ToNumeric(a);
    b = ToNumeric(b);
  }
  if (a.typmod != b.typmod) a.typmod = b.typmod = -1;
  a.is_as_printed = b.is_as_printed = false;  // An inet and a cidr may be equal, and print differently.
  return {ComparisonKey(a, collation, is_ordered), ComparisonKey(b, collation, is_ordered)};
}

}  // namespace firn
