#include "postgres/types/codec.h"

#include <algorithm>
#include <map>

#include "postgres/types/unchecked_input.h"

namespace firn {
namespace {

using iceberg::Kind;
using iceberg::kMaxNesting;

const std::map<Oid, std::pair<Storage, Kind>>& PlainTypes() {
  static const auto types = [] {
    std::map<Oid, std::pair<Storage, Kind>> types = {
        {BOOLOID, {Storage::kBool, Kind::kBoolean}},
        {INT2OID, {Storage::kInt2, Kind::kInt}},
        {INT4OID, {Storage::kInt4, Kind::kInt}},
        {INT8OID, {Storage::kInt8, Kind::kLong}},
        {OIDOID, {Storage::kOid, Kind::kLong}},
        {FLOAT4OID, {Storage::kFloat4, Kind::kFloat}},
        {FLOAT8OID, {Storage::kFloat8, Kind::kDouble}},
        {DATEOID, {Storage::kDate, Kind::kDate}},
        {TIMEOID, {Storage::kTime, Kind::kTime}},
        {TIMESTAMPOID, {Storage::kTimestamp, Kind::kTimestamp}},
        {TIMESTAMPTZOID, {Storage::kTimestamp, Kind::kTimestampTz}},
        {UUIDOID, {Storage::kUuid, Kind::kUuid}},
        {BYTEAOID, {Storage::kBytea, Kind::kBinary}},
        {JSONBOID, {Storage::kJsonb, Kind::kString}},
        {MONEYOID, {Storage::kMoney, Kind::kString}},
    };
    for (const Oid type : {TEXTOID, VARCHAROID, BPCHAROID, JSONOID, XMLOID})
      types[type] = {Storage::kText, Kind::kString};
    for (const Oid type : {REGPROCOID, REGPROCEDUREOID, REGOPEROID, REGOPERATOROID, REGCLASSOID, REGCOLLATIONOID,
                           REGTYPEOID, REGROLEOID, REGNAMESPACEOID, REGCONFIGOID, REGDICTIONARYOID}) {
      types[type] = {Storage::kObjectId, Kind::kString};
    }
    return types;
  }();
  return types;
}

// False for a numeric too wide for Iceberg's decimal.
bool TryDecimal(Codec& codec) {
  if (codec.typmod < VARHDRSZ) {
    codec.storage = Storage::kUnconstrainedNumeric;
    codec.type = {Kind::kDecimal, iceberg::kMaxDecimalPrecision, kUnconstrainedNumericScale};
    return true;
  }
  // Iceberg's scale is from 0 to the precision.
  const int precision = NumericPrecision(codec.typmod);
  const int scale = NumericScale(codec.typmod);
  codec.storage = Storage::kDecimal;
  codec.type = {Kind::kDecimal, std::max(precision - std::min(scale, 0), scale), std::max(scale, 0)};
  return codec.type.precision <= iceberg::kMaxDecimalPrecision;
}

// Whether the type's text could become unreadable after DDL: an aclitem names roles, and a composite, as in a range
// over one, lists its attributes by position.
bool HasFragileText(Oid type) {
  type = Pg(getBaseType, type);
  for (const auto inner_type : {get_element_type, get_range_subtype, get_multirange_range}) {
    if (const Oid inner = Pg(inner_type, type); OidIsValid(inner)) return HasFragileText(inner);
  }
  return type == ACLITEMOID || Pg(get_typtype, type) == TYPTYPE_COMPOSITE;
}

void UseOutputText(Codec& codec) {
  if (HasFragileText(codec.base_type)) {
    throw Error(sqlstate::kFeatureNotSupported, "an Iceberg table cannot store type " + TypeNameOf(codec.base_type),
                "Its text would stop being valid when a role is renamed or a composite type changes.",
                "Store it as text.");
  }
  codec.storage = Storage::kOutputText;
  codec.type = {Kind::kString};
  codec.holds_domain = Pg(HoldsDomain, codec.base_type);
  codec.LoadTextFunctions();
}

Codec Build(Oid type, int32 typmod, int depth);

void AddMember(Codec& parent, const std::string& name, AttrNumber number, Codec member) {
  member.number = number;
  parent.type.fields.push_back({.name = name, .type = member.type});
  parent.members.push_back(std::move(member));
}

void UseComposite(Codec& codec, int depth) {
  codec.storage = Storage::kComposite;
  codec.type = {Kind::kStruct};
  codec.row_type = Pg(lookup_rowtype_tupdesc_copy, codec.base_type, -1);
  for (int i = 0; i < codec.row_type->natts; ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(codec.row_type, i);
    if (attribute.attisdropped) continue;
    AddMember(codec, NameOf(attribute), attribute.attnum, Build(attribute.atttypid, attribute.atttypmod, depth + 1));
  }
  if (codec.members.empty()) {
    throw Error(sqlstate::kFeatureNotSupported,
                "an Iceberg table cannot store type " + TypeNameOf(codec.base_type) + " with no attributes", {},
                "Keep at least one attribute in the type.");
  }
}

Codec Build(Oid type, int32 typmod, int depth) {
  if (depth > kMaxNesting) {
    throw Error(sqlstate::kProgramLimitExceeded,
                std::format("types in an Iceberg table can nest {} deep at most", kMaxNesting));
  }
  Codec codec{.declared_type = type, .typmod = typmod};
  codec.base_type = Pg(getBaseTypeAndTypmod, type, &codec.typmod);
  Pg(get_typlenbyvalalign, type, &codec.length, &codec.by_value, &codec.alignment);

  const Oid element = Pg(get_element_type, codec.base_type);
  if (const auto plain = PlainTypes().find(codec.base_type); plain != PlainTypes().end()) {
    codec.storage = plain->second.first;
    codec.type = {plain->second.second};
  } else if (codec.base_type == INTERVALOID) {
    codec.storage = Storage::kInterval;
    codec.type = {Kind::kStruct};
    AddMember(codec, "months", 1, Build(INT4OID, -1, depth));
    AddMember(codec, "days", 2, Build(INT4OID, -1, depth));
    AddMember(codec, "microseconds", 3, Build(INT8OID, -1, depth));
  } else if (OidIsValid(element) && Pg(get_array_type, element) == codec.base_type) {  // Not int2vector or oidvector.
    codec.storage = Storage::kArray;
    codec.type = {Kind::kList};
    AddMember(codec, "element", 1, Build(element, codec.typmod, depth + 1));
  } else if (Pg(get_typtype, codec.base_type) == TYPTYPE_COMPOSITE) {
    UseComposite(codec, depth);
  } else if (codec.base_type != NUMERICOID || !TryDecimal(codec)) {
    UseOutputText(codec);
  }
  return codec;
}

}  // namespace

bool ComparesAsStored(Storage storage) {
  switch (storage) {
    case Storage::kBool:
    case Storage::kInt2:
    case Storage::kInt4:
    case Storage::kInt8:
    case Storage::kOid:
    case Storage::kFloat4:
    case Storage::kFloat8:
    case Storage::kDate:
    case Storage::kTime:
    case Storage::kTimestamp:
    case Storage::kUuid:
    case Storage::kBytea:
    case Storage::kDecimal:
    case Storage::kUnconstrainedNumeric:
      return true;
    default:
      return false;
  }
}

Codec Codec::For(Oid type, int32 typmod, MemoryContext memory) {
  const InContext scope(memory);
  return Build(type, typmod, 0);
}

Codec Codec::ForEngine(Oid type, int32 typmod, MemoryContext memory) {
  Codec codec = For(type, typmod, memory);
  codec.is_for_engine = true;
  for (Codec& member : codec.members) member.is_for_engine = member.type.kind == Kind::kString;
  if (codec.base_type == NUMERICOID) {
    codec.storage = Storage::kNumeric;
    codec.type = {Kind::kBinary};
  }
  return codec;
}

void Codec::LoadTextFunctions() {
  Pg([&] {
    Oid function = InvalidOid;
    bool is_varlena = false;
    input = palloc_object(FmgrInfo);
    getTypeInputInfo(base_type, &function, &input_parameter);
    fmgr_info(function, input);
    output = palloc_object(FmgrInfo);
    getTypeOutputInfo(base_type, &function, &is_varlena);
    fmgr_info(function, output);
  });
}

int32 NumericTypmod(int precision, int scale) { return (precision << 16 | scale) + VARHDRSZ; }

int NumericPrecision(int32 typmod) { return (typmod - VARHDRSZ) >> 16; }

int NumericScale(int32 typmod) { return (((typmod - VARHDRSZ) & 0x7ff) ^ 0x400) - 0x400; }  // 11 bits with a sign.

}  // namespace firn
