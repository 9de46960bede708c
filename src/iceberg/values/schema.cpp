#include "iceberg/values/schema.h"

#include <algorithm>
#include <cstdio>

#include "common/error.h"
#include "common/text.h"

namespace firn::iceberg {
namespace {

std::string_view KindName(Kind kind) {
  switch (kind) {
    case Kind::kBoolean:
      return "boolean";
    case Kind::kInt:
      return "int";
    case Kind::kLong:
      return "long";
    case Kind::kFloat:
      return "float";
    case Kind::kDouble:
      return "double";
    case Kind::kDate:
      return "date";
    case Kind::kTime:
      return "time";
    case Kind::kTimestamp:
      return "timestamp";
    case Kind::kTimestampTz:
      return "timestamptz";
    case Kind::kString:
      return "string";
    case Kind::kUuid:
      return "uuid";
    case Kind::kBinary:
      return "binary";
    case Kind::kDecimal:
      return "decimal";
    case Kind::kStruct:
      return "struct";
    case Kind::kList:
      return "list";
  }
  throw InternalError("unknown kind of Iceberg type");
}

Literal MidnightOf(int64_t days) {
  int64_t micros = 0;
  return __builtin_mul_overflow(days, kMicrosPerDay, &micros) ? Literal{} : Literal{micros};
}

}  // namespace

bool Type::operator==(const Type& other) const = default;

const Field* FindField(const Schema& schema, FieldId id) {
  for (const Field& field : schema) {
    if (field.id == id) return &field;
    if (const Field* nested = FindField(field.type.fields, id)) return nested;
  }
  return nullptr;
}

const Field* FindColumn(const Schema& schema, std::string_view name) {
  const auto found = std::ranges::find(schema, name, &Field::name);
  return found == schema.end() ? nullptr : &*found;
}

bool Promotes(const Type& from, const Type& to) {
  return (from.kind == to.kind && from.scale == to.scale && from.precision <= to.precision) ||
         (from.kind == Kind::kInt && to.kind == Kind::kLong) || (from.kind == Kind::kFloat && to.kind == Kind::kDouble);
}

std::string TypeName(const Type& type) {
  if (type.is_map) return "map";
  std::string name(KindName(type.kind));
  if (type.kind != Kind::kDecimal) return name;
  return name + "(" + std::to_string(type.precision) + ", " + std::to_string(type.scale) + ")";
}

Type ParsePrimitiveType(std::string_view name) {
  for (const Kind kind :
       {Kind::kBoolean, Kind::kInt, Kind::kLong, Kind::kFloat, Kind::kDouble, Kind::kDate, Kind::kTime,
        Kind::kTimestamp, Kind::kTimestampTz, Kind::kString, Kind::kUuid, Kind::kBinary}) {
    if (name == KindName(kind)) return {kind};
  }
  if (name.starts_with("fixed[")) return {Kind::kBinary};  // Never written, so its length does not matter.
  Type decimal{Kind::kDecimal};
  int length = 0;
  const int numbers =
      std::sscanf(std::string(name).c_str(), "decimal( %2d , %2d )%n", &decimal.precision, &decimal.scale, &length);
  if (numbers == 2 && length == std::ssize(name) && decimal.precision >= 1 &&
      decimal.precision <= kMaxDecimalPrecision && decimal.scale >= 0 && decimal.scale <= decimal.precision) {
    return decimal;
  }
  throw Error(sqlstate::kFeatureNotSupported, "Iceberg type " + Quoted(name) + " is not supported");
}

int DecimalWidth(int precision) { return static_cast<int>(BigEndian(PowerOfTen(precision) - 1).size()); }

Field RowLineageField() { return {kRowLineageId, "_row_id", {Kind::kLong}}; }

Field LastUpdatedSequenceField() { return {kLastUpdatedSequenceId, "_last_updated_sequence_number", {Kind::kLong}}; }

Schema PositionDeleteSchema() {
  return {{kDeletedPathId, "file_path", {Kind::kString}, true}, {kDeletedPositionId, "pos", {Kind::kLong}, true}};
}

std::string EncodeLiteral(const Type& type, const Literal& value) {
  switch (type.kind) {
    case Kind::kBoolean:
      return LittleEndian(std::get<bool>(value));
    case Kind::kInt:
    case Kind::kDate:
      return LittleEndian(static_cast<int32_t>(std::get<int64_t>(value)));
    case Kind::kFloat:
      return LittleEndian(static_cast<float>(std::get<double>(value)));
    case Kind::kDouble:
      return LittleEndian(std::get<double>(value));
    case Kind::kDecimal:
      return BigEndian(std::get<Int128>(value));
    case Kind::kString:
    case Kind::kUuid:
    case Kind::kBinary:
      return std::get<std::string>(value);
    default:
      return LittleEndian(std::get<int64_t>(value));
  }
}

Literal DecodeLiteral(const Type& type, std::string_view bytes) {
  const size_t size = bytes.size();
  switch (type.kind) {
    case Kind::kBoolean:
      return size == 1 ? Literal{bytes[0] != 0} : Literal{};
    case Kind::kFloat:
    case Kind::kDouble:
      if (size == sizeof(float)) return double{Load<float>(bytes.data())};
      return size == sizeof(double) ? Literal{Load<double>(bytes.data())} : Literal{};
    case Kind::kDecimal:
      return size >= 1 && size <= sizeof(Int128) ? Literal{FromBigEndian(bytes)} : Literal{};
    case Kind::kString:
    case Kind::kUuid:
    case Kind::kBinary:
      return std::string(bytes);
    case Kind::kStruct:
    case Kind::kList:
      return {};
    case Kind::kTimestamp:
      if (size == sizeof(int32_t)) return MidnightOf(Load<int32_t>(bytes.data()));  // Promoted from date.
      [[fallthrough]];
    default:
      if (size == sizeof(int32_t)) return int64_t{Load<int32_t>(bytes.data())};
      return size == sizeof(int64_t) ? Literal{Load<int64_t>(bytes.data())} : Literal{};
  }
}

}  // namespace firn::iceberg
