#pragma once

#include <optional>
#include <string>
#include <vector>

#include "postgres/pg/support.h"

namespace firn {

// The type that a file's value is for, with its domains resolved.
struct TargetType {
  enum class Kind : uint8_t {
    kOther,
    kText,
    kJson,
    kNumber,
    kMoney,
    kInterval,
    kDate,  // Timestamps too.
    kTime,
    kArray,
    kRow,
    kRange,
    kMultirange
  };

  TargetType(std::string name, Oid type, int32 type_modifier);

  bool is_integer() const { return base_type == INT2OID || base_type == INT4OID || base_type == INT8OID; }
  // Whether the option decimal bears on its values. It does for integers, where 1.000 is one or a thousand.
  bool HasDecimalMark() const { return kind == Kind::kNumber || kind == Kind::kMoney || kind == Kind::kInterval; }
  // Whether its input function, or that of a member, may round a value or guess at it instead of refusing it.
  bool MayRoundOrGuess() const;
  // Throws the error for a value that the type would round or cut.
  [[noreturn]] void RefuseInexact(std::string_view value) const;

  std::string name;  // Of the column or the member.
  Oid base_type;
  int32 typmod;
  Kind kind = Kind::kOther;
  char delimiter = ',';             // Between such values in an array.
  std::vector<TargetType> members;  // An array's element, a composite's members, a range's two bounds, or one range.
};

// A table's column that a file's values are for. Values reach it as text, through its type's input function.
struct TargetColumn : TargetType {
  explicit TargetColumn(const FormData_pg_attribute& attribute);

  AttrNumber attnum;
  std::optional<size_t> source;  // The index of the files' column that fills it. FileRows::Start sets it.
  bool forces_null = false;      // COPY's FORCE_NULL and FORCE_NOT_NULL.
  bool forces_not_null = false;
};

// The columns of a COPY's column list. For NIL, all but the dropped and the generated ones.
std::vector<TargetColumn> TargetsOf(Relation table, List* names);
std::vector<std::string> NamesOf(const std::vector<TargetColumn>& targets);

}  // namespace firn
