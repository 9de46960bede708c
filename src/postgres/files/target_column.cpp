#include "postgres/files/target_column.h"

#include <algorithm>
#include <format>

#include "common/text.h"

namespace firn {
namespace {

TargetType::Kind KindOf(Oid type) {
  using enum TargetType::Kind;
  switch (type) {
    case INT2OID:
    case INT4OID:
    case INT8OID:
    case NUMERICOID:
    case FLOAT4OID:
    case FLOAT8OID:
      return kNumber;
    case MONEYOID:
      return kMoney;
    case INTERVALOID:
      return kInterval;
    case DATEOID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
      return kDate;
    case TIMEOID:
    case TIMETZOID:
      return kTime;
    case JSONOID:
    case JSONBOID:
      return kJson;
    default:
      break;
  }
  if (Pg(type_is_rowtype, type)) return kRow;
  if (Pg(type_is_range, type)) return kRange;
  if (Pg(type_is_multirange, type)) return kMultirange;
  if (OidIsValid(Pg(get_element_type, type))) return kArray;
  char category = 0;
  bool is_preferred = false;
  Pg(get_type_category_preferred, type, &category, &is_preferred);
  return category == TYPCATEGORY_STRING ? kText : kOther;
}

}  // namespace

TargetType::TargetType(std::string name, Oid type, int32 type_modifier) : name(std::move(name)), typmod(type_modifier) {
  base_type = Pg(getBaseTypeAndTypmod, type, &typmod);
  kind = KindOf(base_type);
  if (base_type == BOXOID) delimiter = ';';
  if (kind == Kind::kArray) members.emplace_back("", Pg(get_element_type, base_type), typmod);
  if (kind == Kind::kRange) members.assign(2, TargetType("", Pg(get_range_subtype, base_type), -1));
  if (kind == Kind::kMultirange) members.emplace_back("", Pg(get_multirange_range, base_type), -1);
  if (kind != Kind::kRow) return;
  TupleDesc row = Pg(lookup_rowtype_tupdesc_copy, base_type, typmod);
  for (int i = 0; i < row->natts; ++i) {
    const FormData_pg_attribute& member = *TupleDescAttr(row, i);
    if (!member.attisdropped) members.emplace_back(NameOf(member), member.atttypid, member.atttypmod);
  }
}

bool TargetType::MayRoundOrGuess() const {
  if (HasDecimalMark()) return !is_integer();
  if (kind == Kind::kDate || kind == Kind::kTime) return true;
  return std::ranges::any_of(members, &TargetType::MayRoundOrGuess);
}

void TargetType::RefuseInexact(std::string_view value) const {
  const bool is_temporal = kind == Kind::kDate || kind == Kind::kTime || kind == Kind::kInterval;
  throw Error(is_temporal ? sqlstate::kInvalidDatetimeFormat : sqlstate::kInvalidText,
              std::format("type {} cannot hold {} exactly", TypeNameOf(base_type, typmod), Quoted(value)), {},
              "Load it into a column that can, and convert it with SQL.");
}

TargetColumn::TargetColumn(const FormData_pg_attribute& attribute)
    : TargetType(NameOf(attribute), attribute.atttypid, attribute.atttypmod), attnum(attribute.attnum) {}

std::vector<TargetColumn> TargetsOf(Relation table, List* names) {
  std::vector<TargetColumn> targets;
  const List* attnums = Pg(CopyGetAttnums, RelationGetDescr(table), table, names);
  targets.reserve(list_length(attnums));
  for (int i = 0; i < list_length(attnums); ++i) {
    targets.emplace_back(*TupleDescAttr(RelationGetDescr(table), list_nth_int(attnums, i) - 1));
  }
  return targets;
}

std::vector<std::string> NamesOf(const std::vector<TargetColumn>& targets) {
  const auto names = std::views::transform(targets, &TargetColumn::name);
  return {names.begin(), names.end()};
}

}  // namespace firn
