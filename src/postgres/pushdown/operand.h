#pragma once

#include <optional>
#include <string>
#include <vector>

#include "postgres/pushdown/engine_plan.h"
#include "postgres/pushdown/time_bounds.h"
#include "postgres/types/codec.h"

namespace firn {

// Thrown for what has no exact translation, and so is not pushed down. The reason is a phrase for EXPLAIN.
struct NotPushable {
  std::string reason;
};

// An expression in the engine's SQL.
struct Operand {
  // A computed value of that type, in the form of Codec::ForEngine: a numeric is a BLOB.
  static Operand Of(std::string sql, Oid type, bool can_fail = false);
  static Operand Of(std::string sql, const Codec& codec);
  static Operand Decimal(std::string sql, int precision, int scale, bool can_fail);

  // Another expression of the same type.
  Operand With(std::string other_sql, bool other_can_fail = false) const;
  Operand Null() const;
  // How the backend reads it, as that column of a batch and of a slot.
  ColumnSpec AsColumn(int32 index) const;

  bool IsInteger() const { return storage == Storage::kInt2 || storage == Storage::kInt4 || storage == Storage::kInt8; }
  bool IsText() const { return base_type == TEXTOID || base_type == VARCHAROID; }

  std::string sql;
  Storage storage = Storage::kBool;
  iceberg::Type type{iceberg::Kind::kBoolean};
  Oid base_type = BOOLOID;
  int32 typmod = -1;
  bool can_fail = false;   // Evaluating it may raise an error.
  bool is_null = false;    // It is the constant NULL.
  bool is_stored = false;  // Its values come unchanged from our own tables, so they have passed EncodeValue's checks.
  bool is_as_printed = false;    // Its text comes from PostgreSQL, never from another engine that spells it otherwise.
  std::optional<Origin> origin;  // For a foreign table's nested value, which only its column's codec can decode.
  Expr* explain_expr = nullptr;  // What EXPLAIN VERBOSE prints for it.
  // Set for a product of decimals that is too wide for a DECIMAL: its factors and scale. With them as arguments,
  // pg_wide_sum computes sum(a * b) without building a numeric for each row.
  std::string factors;

  // For pruning data files by a scan's own conditions: the table's column, if the operand is just that, and the
  // predicate, if the operand is a condition.
  AttrNumber column = InvalidAttrNumber;
  iceberg::Predicate pruning{iceberg::Predicate::Op::kUnknown};
  std::optional<DerivedTime> derived;  // If it is computed from such a column, in a way that keeps its order roughly.
  std::string implied;  // A condition on a bare column that follows from this one. DuckDB skips row groups by it.
};

std::string CastTo(const std::string& sql, const iceberg::Type& type);

// An integer or a numeric, as a BLOB.
Operand ToNumeric(const Operand& number);

// One PostgreSQL type may have several types in the engine: a numeric is a BLOB or a DECIMAL of some size. This casts
// `values` to a common one, as the branches of a CASE or a UNION need. Returns an Operand of that type, with no SQL.
Operand Unify(std::vector<Operand>& values);

// SQL that DuckDB can compare in place of the value, with the result of PostgreSQL's default operators: for equality,
// and with `is_ordered` for order too. Often it is the value's own SQL. Throws NotPushable if there is none.
std::string ComparisonKey(const Operand& value, Oid collation, bool is_ordered);

// Text under a linguistic collation has no such key for its order. This gives the SQL for that collation, with which
// the engine's functions compare it. None for any other value.
std::optional<std::string> LinguisticCollation(const Operand& value, Oid collation);

// The key of any value that has an order, for ORDER BY only.
std::string SortKey(const Operand& value, Oid collation);

// Whether the SQL has a key for which the engine keeps all distinct texts in memory.
bool SortsByRanks(const std::string& sql);

// Like ComparisonKey, for two values that are compared with each other. It does not handle dates and timestamps of
// different types: Expressions::KeysToCompare does.
std::pair<std::string, std::string> ComparisonKeys(Operand a, Operand b, Oid collation, bool is_ordered);

void RequireDeterministic(Oid collation);

}  // namespace firn
