#pragma once

#include <optional>
#include <string>
#include <vector>

#include "postgres/pushdown/engine_plan.h"
#include "postgres/types/codec.h"

namespace firn {

// Thrown for what has no exact translation, and so stays in PostgreSQL. The reason is a phrase for EXPLAIN.
struct NotPushable {
  std::string reason;
};

// An expression in the engine's SQL.
struct Operand {
  // A value as the engine computes it: any numeric is a BLOB.
  static Operand Of(std::string sql, Oid type, bool can_fail = false);
  static Operand Of(std::string sql, const Codec& codec);
  static Operand Decimal(std::string sql, int precision, int scale, bool can_fail);

  // Another expression of the same type.
  Operand With(std::string other_sql, bool other_can_fail = false) const;
  Operand Null() const;

  bool IsInteger() const { return storage >= Storage::kInt2 && storage <= Storage::kInt8; }
  bool IsText() const { return base_type == TEXTOID || base_type == VARCHAROID; }

  std::string sql;
  Storage storage = Storage::kBool;
  iceberg::Type type{iceberg::Kind::kBoolean};
  Oid base_type = BOOLOID;
  int32 typmod = -1;
  bool can_fail = false;
  bool is_null = false;
  bool is_stored = false;        // Its values come unchanged from tables of ours.
  std::optional<Origin> origin;  // For another engine's nested value, which only its column's codec can read.
  Expr* shown = nullptr;         // For EXPLAIN.
  // For a product that no decimal holds: the arguments with which pg_wide_sum adds it up without making it.
  std::string factors;

  // Within a scan's own conditions.
  AttrNumber column = InvalidAttrNumber;
  iceberg::Predicate pruning{iceberg::Predicate::Op::kUnknown};
};

std::string CastTo(const std::string& sql, const iceberg::Type& type);

// An integer or a numeric, as a BLOB.
Operand ToNumeric(const Operand& number);

// Gives values of one PostgreSQL type one form, as the branches of a CASE or the arms of a UNION need.
// Returns that form, with no SQL.
Operand Unify(std::vector<Operand>& values);

// SQL whose equality, or with `is_ordered` whose order, is the value's under PostgreSQL's default operators.
std::string KeyOf(const Operand& value, Oid collation, bool is_ordered);

// The same for two values that are compared, but for dates and timestamps of different types.
std::pair<std::string, std::string> KeysOf(Operand a, Operand b, Oid collation, bool is_ordered);

void RequireDeterministic(Oid collation);

}  // namespace firn
