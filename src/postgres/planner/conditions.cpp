// Translator: comparisons and logic, each with the predicate that prunes files by it.

#include <map>

#include "common/text.h"
#include "postgres/planner/translator.h"

namespace firn {
namespace {

using iceberg::Kind;
using iceberg::Predicate;
using Op = Predicate::Op;
using Use = ParameterSpec::Use;

struct Comparison {
  Op op;
  Use use;  // For a value on the right.
  const char* mirrored;
};

const std::map<std::string, Comparison>& Comparisons() {
  static const std::map<std::string, Comparison> comparisons = {
      {"=", {Op::kIn, Use::kEquals, "="}},         {"<>", {Op::kNotIn, Use::kEquals, "<>"}},
      {"<", {Op::kLess, Use::kRoundUp, ">"}},      {"<=", {Op::kLessOrEqual, Use::kRoundDown, ">="}},
      {">", {Op::kGreater, Use::kRoundDown, "<"}}, {">=", {Op::kGreaterOrEqual, Use::kRoundUp, "<="}}};
  return comparisons;
}

Expr* Argument(List* arguments, int index) { return static_cast<Expr*>(list_nth(arguments, index)); }
Oid BaseTypeOf(const Expr* expression) { return Pg(getBaseType, Pg(exprType, AsNode(expression))); }
bool IsInteger(Oid type) { return type == INT2OID || type == INT4OID || type == INT8OID; }
bool IsFloat(Oid type) { return type == FLOAT4OID || type == FLOAT8OID; }
bool AreAlike(Oid a, Oid b) { return a == b || (IsInteger(a) && IsInteger(b)) || (IsFloat(a) && IsFloat(b)); }

// The engine type for a value of `value_type` that is compared with `operand`.
std::optional<iceberg::Type> ParameterTypeFor(const Operand& operand, Oid operand_type, Oid value_type) {
  if (value_type == INT8OID && IsInteger(operand_type)) return iceberg::Type{Kind::kLong};
  if (value_type == FLOAT8OID && IsFloat(operand_type)) return iceberg::Type{Kind::kDouble};
  // PostgreSQL converts the value in these cases too, and a date has one place among timestamps.
  const bool is_local_time = value_type == DATEOID || value_type == TIMESTAMPOID;
  const bool converts =
      is_local_time && (operand_type == DATEOID || operand_type == TIMESTAMPOID || operand_type == TIMESTAMPTZOID);
  return converts || AreAlike(operand_type, value_type) ? std::optional(operand.type) : std::nullopt;
}

bool IsComparable(Oid type, const Operand& operand, Op op, Oid collation) {
  const bool is_equality = op == Op::kIn || op == Op::kNotIn;
  return is_equality ? HasEngineEquality(type, -1, operand, collation) : HasEngineOrder(type, operand, collation);
}

Predicate Leaf(Op op, const Operand& operand, std::vector<iceberg::Literal> values = {}) {
  if (operand.column == InvalidAttrNumber || operand.type.IsNested()) return {Op::kUnknown};
  return {op, operand.column, std::move(values)};
}

// DuckDB would drop digits to compare decimals that have no common type.
bool AlignDecimals(Operand& a, Operand& b) {
  if (a.type.kind != Kind::kDecimal || a.type == b.type) return true;
  const int scale = std::max(a.type.scale, b.type.scale);
  const iceberg::Type common{Kind::kDecimal,
                             std::max(a.type.precision - a.type.scale, b.type.precision - b.type.scale) + scale, scale};
  for (Operand* operand : {&a, &b}) operand->sql = CastTo(operand->sql, common);
  return common.precision <= iceberg::kMaxDecimalPrecision;
}

}  // namespace

std::optional<Operand> Translator::OfBoolean(BoolExpr* expression) {
  std::vector<std::string> parts;
  Predicate pruning{expression->boolop == AND_EXPR ? Op::kAnd : Op::kOr};
  for (Expr* argument : Each<Expr>(expression->args)) {
    std::optional<Operand> operand = Infallible(argument);
    if (!operand) return std::nullopt;
    parts.push_back(operand->sql);
    pruning.operands.push_back(std::move(operand->pruning));
  }
  if (expression->boolop != NOT_EXPR) {
    return Operand{.sql = "(" + Join(parts, expression->boolop == AND_EXPR ? " AND " : " OR ") + ")",
                   .pruning = pruning};
  }
  // PostgreSQL has pushed NOT down to where it is left on a boolean column.
  pruning = pruning.operands[0];
  pruning.op = IsA(linitial(expression->args), Var) ? Op::kNotIn : Op::kUnknown;
  return Operand{.sql = "(NOT " + parts[0] + ")", .pruning = pruning};
}

std::optional<Operand> Translator::OfNullTest(NullTest* test) {
  const auto operand = test->argisrow ? std::nullopt : Infallible(test->arg);
  // DuckDB judges a struct or a list by the statistics of its members.
  if (!operand || operand->type.IsNested()) return std::nullopt;
  const bool wants_null = test->nulltesttype == IS_NULL;
  return Operand{.sql = std::format("({} IS {}NULL)", operand->sql, wants_null ? "" : "NOT "),
                 .pruning = Leaf(wants_null ? Op::kIsNull : Op::kNotNull, *operand)};
}

std::optional<Operand> Translator::OfBooleanTest(BooleanTest* test) {
  static const std::map<BoolTestType, std::string> words = {{IS_TRUE, "TRUE"},    {IS_NOT_TRUE, "NOT TRUE"},
                                                            {IS_FALSE, "FALSE"},  {IS_NOT_FALSE, "NOT FALSE"},
                                                            {IS_UNKNOWN, "NULL"}, {IS_NOT_UNKNOWN, "NOT NULL"}};
  const auto operand = Infallible(test->arg);
  if (!operand) return std::nullopt;
  return Operand{std::format("({} IS {})", operand->sql, words.at(test->booltesttype))};
}

std::optional<Operand> Translator::OfComparison(OpExpr* comparison, std::string name) {
  if (!Comparisons().contains(name)) return std::nullopt;
  Expr* left = Argument(comparison->args, 0);
  Expr* right = Argument(comparison->args, 1);
  if (IsFixed(left)) {
    std::swap(left, right);
    name = Comparisons().at(name).mirrored;
  }
  const Comparison& kind = Comparisons().at(name);
  const Oid left_type = BaseTypeOf(left);
  std::optional<Operand> a = Translate(left);
  if (!a || !IsComparable(left_type, *a, kind.op, comparison->inputcollid)) return std::nullopt;

  if (IsFixed(right)) {
    const auto target = ParameterTypeFor(*a, left_type, BaseTypeOf(right));
    // Inside OR or CASE, PostgreSQL might never compute the value, nor meet its errors.
    const bool is_guarded = depth_ > 1 && !IsA(right, Const) && !IsA(right, Param);
    if (!target || is_guarded) return std::nullopt;
    const int parameter = AddParameter(right, {*target, kind.use});
    return Operand{.sql = std::format("({} {} {})", a->sql, name, ParameterSql(parameter)),
                   .can_fail = a->can_fail,
                   .pruning = Leaf(kind.op, *a, {int64_t{parameter}})};
  }
  std::optional<Operand> b = AreAlike(left_type, BaseTypeOf(right)) ? Translate(right) : std::nullopt;
  if (!b || a->type.IsNested() || (a->type.kind == Kind::kDecimal) != (b->type.kind == Kind::kDecimal) ||
      !AlignDecimals(*a, *b)) {
    return std::nullopt;
  }
  return Operand{.sql = std::format("({} {} {})", a->sql, name, b->sql), .can_fail = a->can_fail || b->can_fail};
}

std::optional<Operand> Translator::OfInList(ScalarArrayOpExpr* list) {
  Expr* values = Argument(list->args, 1);
  if (BuiltInOperatorName(list->opno) != (list->useOr ? "=" : "<>") || !IsFixed(values)) return std::nullopt;
  if (depth_ > 1 && !IsA(values, Const) && !IsA(values, Param)) return std::nullopt;
  const Op op = list->useOr ? Op::kIn : Op::kNotIn;
  const Oid type = BaseTypeOf(Argument(list->args, 0));
  const auto operand = Infallible(Argument(list->args, 0));
  if (!operand || !IsComparable(type, *operand, op, list->inputcollid)) return std::nullopt;
  const auto target = ParameterTypeFor(*operand, type, Pg(getBaseType, Pg(get_element_type, BaseTypeOf(values))));
  if (!target) return std::nullopt;

  // An empty array decides the result even for a NULL on the left.
  const int parameter = AddParameter(values, {*target, Use::kEquals, /*is_list=*/true});
  const std::string in = std::format("({} IN ({}) AND {{{}?}})", operand->sql, ParameterSql(parameter), parameter);
  return Operand{.sql = list->useOr ? in : "(NOT " + in + ")", .pruning = Leaf(op, *operand, {int64_t{parameter}})};
}

// DuckDB's LIKE has no escape character, so patterns with one stay here.
std::optional<Operand> Translator::OfLike(OpExpr* like, bool negated) {
  Expr* subject = Argument(like->args, 0);
  const auto* pattern = FIRN_AS(Const, Argument(like->args, 1));
  if (BaseTypeOf(subject) != TEXTOID || pattern == nullptr || pattern->constisnull ||
      GetDatabaseEncoding() != PG_UTF8 ||
      std::strchr(Pg([&] { return TextDatumGetCString(pattern->constvalue); }), '\\') != nullptr) {
    return std::nullopt;
  }
  const auto operand = Infallible(subject);
  if (!operand || !HasEngineEquality(TEXTOID, -1, *operand, like->inputcollid)) return std::nullopt;
  const int parameter = AddParameter(Argument(like->args, 1), {operand->type});
  return Operand{std::format("({} {}LIKE {})", operand->sql, negated ? "NOT " : "", ParameterSql(parameter))};
}

}  // namespace firn
