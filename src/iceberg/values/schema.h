#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/fields.h"
#include "common/numbers.h"

namespace firn::iceberg {

using FieldId = int32_t;

// Ids that the specification reserves.
inline constexpr FieldId kDeletedPathId = 2147483546;
inline constexpr FieldId kDeletedPositionId = 2147483545;
inline constexpr FieldId kRowLineageId = 2147483540;
inline constexpr FieldId kLastUpdatedSequenceId = 2147483539;

inline constexpr int kMaxDecimalPrecision = 38;
inline constexpr int kMaxNesting = 32;

enum class Kind : uint8_t {
  kBoolean,
  kInt,
  kLong,
  kFloat,
  kDouble,
  kDate,
  kTime,
  kTimestamp,
  kTimestampTz,
  kString,
  kUuid,
  kBinary,
  kDecimal,
  kStruct,
  kList,
};

// One primitive value, or NULL (monostate). It is held in the widest type of its family, so that promoting a column
// from int to long, say, changes no Literal: int64_t for integers and for days or microseconds, double for floats,
// Int128 for unscaled decimals, std::string for text, uuid and binary.
using Literal = std::variant<std::monostate, bool, int64_t, double, Int128, std::string>;

inline bool IsNull(const Literal& value) { return std::holds_alternative<std::monostate>(value); }

struct Field;

struct Type {
  Kind kind = Kind::kInt;
  int32_t precision = 0;      // Decimals only.
  int32_t scale = 0;          // Decimals only.
  std::vector<Field> fields;  // A struct's members, or a list's one element.
  bool is_map = false;        // A map is held as a list of structs of its key and value.

  bool IsNested() const { return kind == Kind::kStruct || kind == Kind::kList; }
  bool IsFloating() const { return kind == Kind::kFloat || kind == Kind::kDouble; }
  bool operator==(const Type& other) const;
  FIRN_FIELDS(kind, precision, scale, fields, is_map)
};

struct Field {
  FieldId id = 0;
  std::string name;
  Type type;
  bool required = false;
  std::string doc;
  Literal initial_default;  // The value for rows of files that were written before the field was added.
  Literal write_default;

  bool operator==(const Field&) const = default;
  FIRN_FIELDS(id, name, type, required, doc, initial_default, write_default)
};

using Schema = std::vector<Field>;

// Searches nested fields too. Null when absent.
const Field* FindField(const Schema& schema, FieldId id);
// Searches the top level only. Null when absent.
const Field* FindColumn(const Schema& schema, std::string_view name);

// The specification's name, such as "decimal(10, 2)".
std::string TypeName(const Type& type);

// Whether every value of the primitive type `from` is one of `to`, by Iceberg's promotions.
bool Promotes(const Type& from, const Type& to);
// The inverse of TypeName, for primitives. Throws Error for a type that pg_firn does not know.
Type ParsePrimitiveType(std::string_view name);
// The fewest bytes that hold a decimal of this precision.
int DecimalWidth(int precision);

// Version 3's row lineage columns, and the columns of a position delete file.
Field RowLineageField();
Field LastUpdatedSequenceField();
Schema PositionDeleteSchema();

// The single-value binary form of column bounds and partition summaries.
std::string EncodeLiteral(const Type& type, const Literal& value);
// Also reads bytes written before a promotion. NULL when the bytes do not fit the type.
Literal DecodeLiteral(const Type& type, std::string_view bytes);

}  // namespace firn::iceberg
