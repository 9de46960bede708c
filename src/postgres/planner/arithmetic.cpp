// Translator: + - * / and %.

#include <map>

#include "postgres/planner/translator.h"

namespace firn {
namespace {

using iceberg::Kind;

// Only where the result has a type wide enough that it cannot overflow, as numeric never does.
std::optional<Operand> OfDecimals(const Operand& a, char symbol, const Operand& b) {
  if (a.storage != Storage::kDecimal || b.storage != Storage::kDecimal || symbol == '/' || symbol == '%') {
    return std::nullopt;
  }
  const bool multiplies = symbol == '*';
  const int scale = multiplies ? a.type.scale + b.type.scale : std::max(a.type.scale, b.type.scale);
  const int precision = multiplies
                            ? a.type.precision + b.type.precision
                            : std::max(a.type.precision - a.type.scale, b.type.precision - b.type.scale) + scale + 1;
  if (precision > iceberg::kMaxDecimalPrecision) return std::nullopt;
  // DuckDB keeps a result in 64 bits if its operands are, and fails when that is too few.
  const auto widened = [&](const Operand& operand) {
    return precision <= 18
               ? operand.sql
               : CastTo(operand.sql, {Kind::kDecimal, std::max(operand.type.precision, 19), operand.type.scale});
  };
  const iceberg::Type type{Kind::kDecimal, precision, scale};
  return Operand{.sql = CastTo(std::format("({} {} {})", widened(a), symbol, widened(b)), type),
                 .storage = Storage::kDecimal,
                 .type = type,
                 .can_fail = a.can_fail || b.can_fail};
}

bool IsSafeDivisor(const Const* divisor) {
  if (divisor == nullptr || divisor->constisnull) return false;
  const Datum value = divisor->constvalue;
  return (divisor->consttype == INT2OID && DatumGetInt16(value) > 0) ||
         (divisor->consttype == INT4OID && DatumGetInt32(value) > 0) ||
         (divisor->consttype == INT8OID && DatumGetInt64(value) > 0);
}

bool IsMachineNumber(const Operand& operand) {
  return (operand.storage >= Storage::kInt2 && operand.storage <= Storage::kInt8) || operand.type.IsFloating();
}

}  // namespace

std::optional<Operand> Translator::OfArithmetic(OpExpr* operation, char symbol) {
  static const std::map<char, std::string> functions = {
      {'+', "pg_add"}, {'-', "pg_subtract"}, {'*', "pg_multiply"}, {'/', "pg_divide"}, {'%', "pg_modulo"}};
  auto* right = static_cast<Expr*>(lsecond(operation->args));
  const auto a = Translate(static_cast<Expr*>(linitial(operation->args)));
  const auto b = a ? Translate(right) : std::nullopt;
  if (!a || !b) return std::nullopt;
  if (operation->opresulttype == NUMERICOID) return OfDecimals(*a, symbol, *b);
  if (!IsMachineNumber(*a) || !IsMachineNumber(*b)) return std::nullopt;

  const Codec result = CodecOf(reinterpret_cast<Expr*>(operation));
  std::string sql =
      std::format("{}({}, {})", functions.at(symbol), CastTo(a->sql, result.type), CastTo(b->sql, result.type));
  if (result.storage == Storage::kInt2) sql = "pg_smallint(" + sql + ")";
  const bool is_safe = (symbol == '/' || symbol == '%') && IsSafeDivisor(FIRN_AS(Const, right));
  return Operand{.sql = sql, .storage = result.storage, .type = result.type, .can_fail = a->can_fail || !is_safe};
}

}  // namespace firn
