// Expressions: comparisons and logic, each with the predicate that prunes files by it.

#include "common/text.h"
#include "postgres/pushdown/expressions.h"

namespace firn {
namespace {

using iceberg::Kind;
using iceberg::Predicate;
using Op = Predicate::Op;
using Use = ParameterSpec::Use;

constexpr size_t kLongestExpandedList = 100;

struct Comparison {
  Op op;
  Use use;               // For a value on the right.
  const char* mirrored;  // The commutator.
};

const Comparison& ComparisonFor(const std::string& symbol) {
  static const std::map<std::string, Comparison> comparisons = {
      {"=", {Op::kIn, Use::kEquals, "="}},         {"<>", {Op::kNotIn, Use::kEquals, "<>"}},
      {"<", {Op::kLess, Use::kRoundUp, ">"}},      {"<=", {Op::kLessOrEqual, Use::kRoundDown, ">="}},
      {">", {Op::kGreater, Use::kRoundDown, "<"}}, {">=", {Op::kGreaterOrEqual, Use::kRoundUp, "<="}}};
  return comparisons.at(symbol);
}

bool IsOrdered(const std::string& symbol) { return ComparisonFor(symbol).use != Use::kEquals; }

bool IsInstant(Oid type) { return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID; }

// DuckDB and Iceberg skip row groups and files only by comparisons of a bare column. So this says how to convert a
// value of `type` to the type of `operand`, instead of the reverse. None if that cannot be done.
std::optional<ParameterSpec> InFormOf(const Operand& operand, Oid type, const std::string& symbol, Oid collation) {
  if (IsOrdered(symbol) && LinguisticCollation(operand, collation)) return std::nullopt;
  if (operand.base_type == INETOID || operand.base_type == CIDROID) return std::nullopt;
  if (ComparisonKey(operand, collation, IsOrdered(symbol)) != operand.sql) return std::nullopt;
  ParameterSpec spec{operand.type, ComparisonFor(symbol).use};
  // A value beyond the column's range becomes the next power of ten, which needs a digit before the point.
  if (operand.type.kind == Kind::kDecimal && operand.type.precision == operand.type.scale) {
    if (operand.type.precision == iceberg::kMaxDecimalPrecision) return std::nullopt;
    ++spec.target.precision;
  }
  type = Pg(getBaseType, type);
  if (type == INT8OID) spec.target = {Kind::kLong};
  if (type == FLOAT8OID) spec.target = {Kind::kDouble};
  if (operand.base_type == BPCHAROID) spec.pad_to = operand.typmod - VARHDRSZ;
  // To compare a date or timestamp column with a timestamptz, PostgreSQL converts the column, by the session's zone.
  return type == TIMESTAMPTZOID && operand.base_type != type ? std::nullopt : std::optional(spec);
}

Predicate ColumnPredicate(Op op, const Operand& operand, std::vector<iceberg::Literal> values = {}) {
  if (operand.column == InvalidAttrNumber || operand.type.IsNested()) return {Op::kUnknown};
  return {op, operand.column, std::move(values)};
}

Operand BooleanOperand(std::string sql, bool can_fail, Predicate pruning = {Op::kUnknown}) {
  return {.sql = std::move(sql), .can_fail = can_fail, .pruning = std::move(pruning)};
}

// `value = ANY (list)`, with PostgreSQL's results for NULLs and for an empty list.
std::string IsElement(const std::string& value, const std::string& list) {
  return std::format(
      "(CASE WHEN list_contains({0}, {1}) THEN TRUE WHEN len({0}) = 0 THEN FALSE WHEN {1} IS NOT NULL AND "
      "list_count({0}) = len({0}) THEN FALSE END)",
      list, value);
}

}  // namespace

std::optional<DerivedTime> DerivationOf(const Operand& value) {
  const bool is_time_column = value.column != InvalidAttrNumber && IsInstant(value.base_type);
  return is_time_column ? DerivedTime{value.column, value.sql, value.type} : value.derived;
}

std::vector<Expr*> ElementsOf(const Const* array) {
  const Codec element = Codec::For(Pg(get_base_element_type, array->consttype), -1, CurrentMemoryContext);
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  Pg([&] {
    deconstruct_array(DatumGetArrayTypeP(array->constvalue), element.declared_type, element.length, element.by_value,
                      element.alignment, &values, &nulls, &count);
  });
  std::vector<Expr*> elements;
  elements.reserve(count);
  for (int i = 0; i < count; ++i) {
    elements.push_back(&Pg(makeConst, element.declared_type, -1, array->constcollid, int{element.length}, values[i],
                           nulls[i], element.by_value)
                            ->xpr);
  }
  return elements;
}

void RequirePlainElements(const Codec& element, Oid collation) {
  const Operand sample = Operand::Of("x", element);
  if (element.type.IsFloating() || element.base_type == NUMERICOID || element.base_type == BPCHAROID ||
      ComparisonKey(sample, collation, false) != "x") {
    throw NotPushable{"arrays of " + TypeNameOf(element.base_type)};
  }
}

std::pair<std::string, std::string> Expressions::KeysToCompare(const Operand& a, const Operand& b,
                                                               const std::string& symbol, Oid collation) {
  if (!IsInstant(a.base_type) || a.base_type == b.base_type) return ComparisonKeys(a, b, collation, IsOrdered(symbol));
  const bool is_zoned = a.base_type == TIMESTAMPTZOID || b.base_type == TIMESTAMPTZOID;
  const auto count = [&](const Operand& value) {
    const std::string zone = is_zoned && value.base_type != TIMESTAMPTZOID ? SessionZone() : "CAST('' AS BLOB)";
    return std::format("{}(pg_count({}), {}, TRUE)", value.base_type == DATEOID ? "pg_midnight" : "pg_from_local",
                       value.sql, zone);
  };
  return {count(a), count(b)};
}

std::pair<std::string, std::string> Expressions::KeysToCompare(const Operand& a, const Operand& b, Oid operator_id,
                                                               Oid collation) {
  return KeysToCompare(a, b, ComparisonOf(operator_id), collation);
}

// PostgreSQL stops at the first argument of AND or OR that decides the result, and DuckDB does not. So an argument that
// can fail goes in a CASE on those before it.
Operand Expressions::OfBoolean(BoolExpr* expression) {
  Operand result = Translate(static_cast<Expr*>(linitial(expression->args)));
  if (expression->boolop == NOT_EXPR) {
    // The planner's negate_clause has pushed NOT down, so the only one that can prune is on a boolean column.
    result.pruning.op =
        IsA(linitial(expression->args), Var) && result.pruning.op == Op::kIn ? Op::kNotIn : Op::kUnknown;
    return BooleanOperand("(NOT " + result.sql + ")", result.can_fail, result.pruning);
  }
  const bool is_and = expression->boolop == AND_EXPR;
  Predicate pruning{.op = is_and ? Op::kAnd : Op::kOr, .operands = {result.pruning}};
  for (Expr* argument : Each<Expr>(expression->args) | std::views::drop(1)) {
    const Operand next = TranslateConditional(argument);
    const std::string guarded =
        std::format("(CASE WHEN ({}) IS NOT {} THEN {} END)", result.sql, is_and ? "FALSE" : "TRUE", next.sql);
    result = BooleanOperand(result.sql + (is_and ? " AND " : " OR ") + (next.can_fail ? guarded : next.sql),
                            result.can_fail || next.can_fail);
    pruning.operands.push_back(next.pruning);
    CheckSqlLength(result.sql);
  }
  return BooleanOperand("(" + result.sql + ")", result.can_fail, std::move(pruning));
}

Operand Expressions::OfNullTest(NullTest* test) {
  const Operand value = Translate(test->arg);
  if (test->argisrow || (value.type.kind == Kind::kStruct && value.storage != Storage::kInterval))
    throw NotPushable{"a null test of a row"};
  const bool wants_null = test->nulltesttype == IS_NULL;
  return BooleanOperand(std::format("({} IS {}NULL)", value.sql, wants_null ? "" : "NOT "), value.can_fail,
                        ColumnPredicate(wants_null ? Op::kIsNull : Op::kNotNull, value));
}

Operand Expressions::OfBooleanTest(BooleanTest* test) {
  static const std::map<BoolTestType, std::string> words = {{IS_TRUE, "TRUE"},    {IS_NOT_TRUE, "NOT TRUE"},
                                                            {IS_FALSE, "FALSE"},  {IS_NOT_FALSE, "NOT FALSE"},
                                                            {IS_UNKNOWN, "NULL"}, {IS_NOT_UNKNOWN, "NOT NULL"}};
  const Operand value = Translate(test->arg);
  return BooleanOperand(std::format("({} IS {})", value.sql, words.at(test->booltesttype)), value.can_fail);
}

// Gives `comparison`, of `subject` with `value`, bounds on the column that `subject` is derived from.
void Expressions::AddTimeBounds(Operand& comparison, const Operand& subject, const std::string& symbol, Expr* value) {
  std::optional<DerivedTime> time = DerivationOf(subject);
  if (!time || symbol == "<>") return;
  const bool is_value_zoned = Pg(getBaseType, Pg(exprType, AsNode(value))) == TIMESTAMPTZOID;
  if (is_value_zoned && subject.base_type != TIMESTAMPTZOID) time->steps.push_back({TimeStep::Kind::kFromLocal});
  comparison.pruning = {.op = Op::kAnd, .operands = {{Op::kUnknown}}};
  std::vector<std::string> bounds;
  const auto add = [&](const std::string& bound, Use use) {
    const ParameterSpec spec{.target = time->type,
                             .use = use,
                             .steps = time->steps,
                             .is_strict = symbol == "<" || symbol == ">",
                             .compares_instants = is_value_zoned || subject.base_type == TIMESTAMPTZOID};
    int index = 0;
    bounds.push_back(std::format("({} {} {})", time->sql, bound, query_.Parameter(value, spec, &index)));
    comparison.pruning.operands.push_back({ComparisonFor(bound).op, time->column, {int64_t{index}}});
  };
  if (!symbol.starts_with('<')) add(">=", Use::kEarliest);
  if (!symbol.starts_with('>')) add("<=", Use::kLatest);
  comparison.implied = Join(bounds, " AND ");
}

// For `subject IN (values)`, where `subject` is derived from a column.
Predicate Expressions::PruningByAnyTime(const Operand& subject, Expr* values) {
  const auto* constant = FIRN_AS(Const, values);
  if (constant == nullptr || constant->constisnull) return {Op::kUnknown};
  const std::vector<Expr*> elements = ElementsOf(constant);
  if (elements.empty() || elements.size() > kLongestExpandedList) return {Op::kUnknown};
  Predicate any{Op::kOr};
  for (Expr* element : elements) {
    Operand equality;
    AddTimeBounds(equality, subject, "=", element);
    any.operands.push_back(std::move(equality.pruning));
  }
  return any;
}

Predicate Expressions::PruningByPrefix(const Operand& text, Expr* start, bool is_pattern) {
  if (text.column == InvalidAttrNumber || !IsParameter(start)) return {Op::kUnknown};
  const auto bound = [&](Op op, Use use) {
    int index = 0;
    query_.Parameter(start, {text.type, use}, &index);
    return ColumnPredicate(op, text, {int64_t{index}});
  };
  return {.op = Op::kAnd,
          .operands = {{Op::kUnknown},
                       bound(Op::kGreaterOrEqual, is_pattern ? Use::kFirstLike : Use::kValue),
                       bound(Op::kLess, is_pattern ? Use::kLastLike : Use::kLastWithPrefix)}};
}

Operand Expressions::OfComparison(const Call& call, std::string symbol) {
  Expr* left = call.Argument(0);
  Expr* right = call.Argument(1);
  if (IsParameter(left)) {
    std::swap(left, right);
    symbol = ComparisonFor(symbol).mirrored;
  }
  const Operand a = Translate(left);
  std::optional<ParameterSpec> spec;
  if (IsParameter(right)) spec = InFormOf(a, Pg(exprType, AsNode(right)), symbol, call.collation);
  Operand result;
  if (spec) {
    int index = 0;
    const std::string value = query_.Parameter(right, *spec, &index);
    result = BooleanOperand(std::format("({} {} {})", a.sql, symbol, value), a.can_fail,
                            ColumnPredicate(ComparisonFor(symbol).op, a, {int64_t{index}}));
    if (a.column != InvalidAttrNumber) return result;
  } else {
    const Operand b = Translate(right);
    const auto [x, y] = KeysToCompare(a, b, symbol, call.collation);
    result = BooleanOperand(std::format("({} {} {})", x, symbol, y), a.can_fail || b.can_fail);
  }
  if (IsParameter(right)) AddTimeBounds(result, a, symbol, right);
  return result;
}

Operand Expressions::OfDistinct(OpExpr* test, bool is_nullif) {
  const Operand a = Translate(static_cast<Expr*>(linitial(test->args)));
  const Operand b = Translate(static_cast<Expr*>(lsecond(test->args)));
  const auto [x, y] = KeysToCompare(a, b, test->opno, test->inputcollid);
  if (!is_nullif) return BooleanOperand(std::format("({} IS DISTINCT FROM {})", x, y), a.can_fail || b.can_fail);
  return a.With(std::format("(CASE WHEN {} = {} THEN NULL ELSE {} END)", x, y, a.sql), a.can_fail || b.can_fail);
}

Operand Expressions::OfAnyColumn(ScalarArrayOpExpr* test, const Operand& value) {
  const Operand array = Translate(static_cast<Expr*>(lsecond(test->args)));
  if (array.storage != Storage::kArray || ComparisonOf(test->opno) != (test->useOr ? "=" : "<>") ||
      array.type.fields[0].type.kind != value.type.kind || value.can_fail) {
    throw NotPushable{"this comparison with an array"};
  }
  RequirePlainElements(Codec::For(array.base_type, array.typmod, CurrentMemoryContext).members.at(0),
                       test->inputcollid);
  const std::string any = IsElement(value.sql, array.sql);
  return BooleanOperand(test->useOr ? any : "(NOT " + any + ")", array.can_fail);
}

Operand Expressions::OfAny(ScalarArrayOpExpr* test) {
  auto* left = static_cast<Expr*>(linitial(test->args));
  auto* values = static_cast<Expr*>(lsecond(test->args));
  const std::string& symbol = ComparisonOf(test->opno);
  const Operand value = Translate(left);
  if (!IsParameter(values)) return OfAnyColumn(test, value);

  const Oid element = Pg(get_base_element_type, Pg(exprType, AsNode(values)));
  const bool is_in_or_not_in = symbol == (test->useOr ? "=" : "<>");
  std::optional<ParameterSpec> spec;
  if (is_in_or_not_in) spec = InFormOf(value, element, symbol, test->inputcollid);
  if (spec) {
    int index = 0;
    spec->is_list = true;
    const std::string list = query_.Parameter(values, *spec, &index);
    // DuckDB turns a long IN into a join, which computes the value for all rows, whatever CASE it stands in.
    // An empty array decides the result even for a NULL on the left.
    const std::string in = value.can_fail ? IsElement(value.sql, std::format("{{{}*}}", index))
                                          : std::format("({} IN ({}) AND {{{}?}})", value.sql, list, index);
    const bool is_derived = value.derived && test->useOr;
    return BooleanOperand(test->useOr ? in : "(NOT " + in + ")", value.can_fail,
                          is_derived ? PruningByAnyTime(value, values)
                                     : ColumnPredicate(ComparisonFor(symbol).op, value, {int64_t{index}}));
  }
  const auto* constant = FIRN_AS(Const, values);
  const std::vector<Expr*> elements =
      constant != nullptr && !constant->constisnull ? ElementsOf(constant) : std::vector<Expr*>();
  if (elements.empty() || elements.size() > kLongestExpandedList) throw NotPushable{"this comparison with an array"};
  std::vector<std::string> parts;
  for (Expr* other : elements) {
    const auto [x, y] = KeysToCompare(value, Translate(other), symbol, test->inputcollid);
    parts.push_back(std::format("{} {} {}", x, symbol, y));
  }
  return BooleanOperand("(" + Join(parts, test->useOr ? " OR " : " AND ") + ")", value.can_fail);
}

}  // namespace firn
