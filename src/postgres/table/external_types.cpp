#include "postgres/table/external_types.h"

#include <map>

namespace firn {
namespace {

using iceberg::Kind;

// PostgreSQL cuts long names short.
bool IsNameOf(const std::string& attribute, const std::string& field) {
  return attribute == field || (field.size() >= NAMEDATALEN && field.starts_with(attribute));
}

bool HoldsPrimitive(const Codec& codec, const iceberg::Type& stored) {
  if (stored.kind == Kind::kDecimal) {
    return codec.storage == Storage::kDecimal && codec.typmod == NumericTypmod(codec.type.precision, stored.scale) &&
           codec.type.precision >= stored.precision;
  }
  return codec.typmod < 0 && (codec.base_type == PostgresTypeOf(stored).first ||
                              (stored.kind == Kind::kInt && codec.base_type == INT8OID) ||
                              (stored.kind == Kind::kFloat && codec.base_type == FLOAT8OID) ||
                              (stored.kind == Kind::kString && codec.base_type == VARCHAROID));
}

// Also gives the codec's nested fields their ids and defaults.
bool Adapt(Codec& codec, const iceberg::Type& stored, MemoryContext memory) {
  if (codec.declared_type != codec.base_type) return false;  // Nothing would check a domain's constraints.
  if (!stored.IsNested()) return HoldsPrimitive(codec, stored);
  if (codec.base_type == JSONBOID) {
    const AttrNumber number = codec.number;
    codec = JsonbCodec(stored, memory);
    codec.number = number;
    return true;
  }
  const bool is_list = stored.kind == Kind::kList;
  if (IsReadAsJsonb(stored) || codec.storage != (is_list ? Storage::kArray : Storage::kComposite) ||
      codec.members.size() != stored.fields.size()) {
    return false;
  }
  for (size_t i = 0; i < stored.fields.size(); ++i) {
    iceberg::Field& field = codec.type.fields[i];
    if (!IsNameOf(field.name, stored.fields[i].name) || !Adapt(codec.members[i], stored.fields[i].type, memory))
      return false;
    field = stored.fields[i];
    field.type = codec.members[i].type;
  }
  return true;
}

}  // namespace

Codec JsonbCodec(const iceberg::Type& stored, MemoryContext memory) {
  if (!stored.IsNested()) {
    const auto [type, typmod] = PostgresTypeOf(stored);
    Codec leaf = Codec::For(type, typmod, memory);
    const InContext scope(memory);
    leaf.LoadTextFunctions();
    return leaf;
  }
  Codec codec{.storage = Storage::kNestedJsonb,
              .declared_type = JSONBOID,
              .base_type = JSONBOID,
              .type = stored,
              .length = -1,
              .alignment = TYPALIGN_INT};
  for (const iceberg::Field& field : stored.fields) codec.members.push_back(JsonbCodec(field.type, memory));
  return codec;
}

bool IsReadAsJsonb(const iceberg::Type& type) {
  if (type.kind != Kind::kList) return false;
  const iceberg::Type& element = type.fields[0].type;
  return type.is_map || (element.kind == Kind::kList && !element.is_map);
}

std::pair<Oid, int32> PostgresTypeOf(const iceberg::Type& type) {
  static const std::map<Kind, Oid> types = {{Kind::kBoolean, BOOLOID},
                                            {Kind::kInt, INT4OID},
                                            {Kind::kLong, INT8OID},
                                            {Kind::kFloat, FLOAT4OID},
                                            {Kind::kDouble, FLOAT8OID},
                                            {Kind::kDate, DATEOID},
                                            {Kind::kTime, TIMEOID},
                                            {Kind::kTimestamp, TIMESTAMPOID},
                                            {Kind::kTimestampTz, TIMESTAMPTZOID},
                                            {Kind::kString, TEXTOID},
                                            {Kind::kUuid, UUIDOID},
                                            {Kind::kBinary, BYTEAOID}};
  if (type.kind == Kind::kDecimal) return {NUMERICOID, NumericTypmod(type.precision, type.scale)};
  return {types.at(type.kind), -1};
}

std::optional<Codec> ExternalCodec(const iceberg::Type& stored, Oid type, int32 typmod, MemoryContext memory) {
  Codec codec = Codec::For(type, typmod, memory);
  return Adapt(codec, stored, memory) ? std::optional(std::move(codec)) : std::nullopt;
}

}  // namespace firn
