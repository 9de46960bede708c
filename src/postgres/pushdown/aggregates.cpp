// Expressions: aggregates and window functions.

#include "common/text.h"
#include "postgres/pushdown/expressions.h"

namespace firn {
namespace {

using iceberg::Kind;

// The widest DECIMAL for DuckDB's own sum. It leaves 12 of the 38 digits spare, so a trillion rows cannot overflow.
constexpr int kWidestPlainSum = 26;

// Writes the SQL of a call, with one aggregate's DISTINCT, FILTER and OVER.
struct AggregateCall {
  std::string operator()(std::string_view function, const std::string& arguments) const {
    return std::format("{}({}{}){}", function, is_distinct ? "DISTINCT " : "", arguments, suffix);
  }

  bool is_distinct;
  std::string suffix;
};

Operand SumOrAverage(const AggregateCall& call, const Operand& value, bool is_average) {
  if (value.type.IsFloating()) {
    return is_average ? Operand::Of(call("pg_avg", CastTo(value.sql, {Kind::kDouble})), FLOAT8OID)
                      : value.With(call("pg_sum", value.sql));
  }
  if (!is_average && !value.factors.empty() && !value.can_fail && !call.is_distinct)
    return Operand::Of(call("pg_wide_sum", value.factors), NUMERICOID);
  if (!is_average && value.storage == Storage::kDecimal && value.type.precision > kWidestPlainSum)
    return Operand::Of(call("pg_wide_sum", std::format("pg_unscaled({}), {}", value.sql, value.type.scale)),
                       NUMERICOID);
  if (!value.IsInteger() && (value.storage != Storage::kDecimal || value.type.precision > kWidestPlainSum)) {
    return Operand::Of(call(is_average ? "pg_avg" : "pg_sum", ToNumeric(value).sql), NUMERICOID);
  }
  if (!is_average && value.type.kind == Kind::kInt)
    return Operand::Of(CastTo(call("sum", value.sql), {Kind::kLong}), INT8OID);
  Operand sum = Operand::Decimal("", iceberg::kMaxDecimalPrecision, value.type.scale, false);
  sum.sql = CastTo(call("sum", value.sql), sum.type);
  if (!is_average) return sum;
  return Operand::Of(std::format("pg_divide({}, pg_numeric({}, 0))", ToNumeric(sum).sql, call("count", value.sql)),
                     NUMERICOID);
}

Operand VarianceOrStddev(const AggregateCall& call, const Operand& value, const std::string& name) {
  const std::string kind = name.ends_with("_pop") ? "_pop" : "_samp";
  const bool takes_root = name.starts_with("stddev");
  if (!value.type.IsFloating())
    return Operand::Of(call((takes_root ? "pg_stddev" : "pg_var") + kind, ToNumeric(value).sql), NUMERICOID);
  const std::string variance = call("pg_var" + kind, CastTo(value.sql, {Kind::kDouble}));
  return Operand::Of(takes_root ? "pg_sqrt(" + variance + ")" : variance, FLOAT8OID);
}

std::string AllowedName(Oid function, const std::vector<std::string>& allowed) {
  std::string name = function < FirstGenbkiObjectId ? Pg(get_func_name, function) : "";
  return std::ranges::count(allowed, name) > 0 ? name : "";
}

}  // namespace

Operand Expressions::OfAggregate(const Call& call, Expr* filter, bool is_distinct, const std::string& over) {
  const std::string name = AllowedName(call.function, AllowedAggregates());
  if (name.empty()) throw call.Refusal();
  const std::string condition = filter != nullptr ? Translate(filter).sql : "";
  const AggregateCall spell{is_distinct, (filter != nullptr ? " FILTER (WHERE " + condition + ")" : "") + over};
  std::vector<Operand> values;
  for (Expr* argument : Each<Expr>(call.arguments)) {
    Operand& value = values.emplace_back(filter != nullptr ? TranslateConditional(argument) : Translate(argument));
    // DuckDB computes an argument before it applies the filter.
    if (filter != nullptr && value.can_fail)
      value.sql = std::format("(CASE WHEN {} THEN {} END)", condition, value.sql);
  }
  if (values.empty()) return Operand::Of(spell("count", "*"), INT8OID);
  const Operand& value = values[0];
  if (name == "count")
    return Operand::Of(spell(name, is_distinct ? ComparisonKey(value, call.collation, false) : value.sql), INT8OID);
  if (is_distinct && ComparisonKey(value, call.collation, false) != value.sql) throw call.Refusal();

  if (name == "min" || name == "max") {
    const std::string key = ComparisonKey(value, call.collation, /*is_ordered=*/true);
    return value.With(key == value.sql ? spell(name, key) : spell("arg_" + name, value.sql + ", " + key));
  }
  if (value.storage == Storage::kBool) return value.With(spell(name == "bool_or" ? name : "bool_and", value.sql));
  if (value.storage == Storage::kInterval || value.type.IsFloating())
    ++query_.fallible_calls;  // Their sums can overflow.
  if (value.storage == Storage::kInterval) return Operand::Of(spell("pg_" + name, value.sql), INTERVALOID);
  if (!value.IsInteger() && !value.type.IsFloating() && value.base_type != NUMERICOID) throw call.Refusal();
  // A sum of floats depends on the order in which the rows are added.
  query_.is_unrepeatable |= value.type.IsFloating();
  if (values.size() == 2) return Operand::Of(spell("pg_" + name, value.sql + ", " + values[1].sql), FLOAT8OID);
  return name == "sum" || name == "avg" ? SumOrAverage(spell, value, name == "avg")
                                        : VarianceOrStddev(spell, value, name);
}

Operand Expressions::Aggregate(Aggref* call) {
  Call plain{call->aggfnoid, NIL, call->aggtype, call->inputcollid};
  if (call->aggorder != NIL || call->aggkind != 'n') throw plain.Refusal();
  for (const TargetEntry* argument : Each<TargetEntry>(call->args))
    plain.arguments = Pg(lappend, plain.arguments, argument->expr);
  // PostgreSQL may have put outer values in place of a subquery's columns. In SQL, an aggregate of nothing but these
  // belongs to the outer query.
  const auto is_outer = [&](Expr* part) {
    return part != nullptr && !IsParameter(part) && !AnyNode(part, [](Node* node) { return IsA(node, Var); });
  };
  if (!query_.bindings.empty() &&
      (is_outer(call->aggfilter) || std::ranges::any_of(Each<Expr>(plain.arguments), is_outer))) {
    throw NotPushable{"an aggregate of an outer query's values"};
  }
  Operand value = OfAggregate(plain, call->aggfilter, call->aggdistinct != NIL, "");
  value.explain_expr = ForExplain(&call->xpr);
  return value;
}

Operand Expressions::Window(WindowFunc* window, const std::string& over) {
  const Call call{window->winfnoid, window->args, window->wintype, window->inputcollid};
  if (window->winagg) return OfAggregate(call, window->aggfilter, false, over);
  const std::string name = AllowedName(call.function, AllowedWindowFunctions());
  if (name.empty()) throw call.Refusal();
  std::vector<Operand> values = Arguments(call);
  // PostgreSQL computes an argument only for the rows that it reaches.
  if (std::ranges::any_of(values, &Operand::can_fail))
    throw NotPushable{call.Refusal().reason + " with an argument that can fail"};
  // ntile's number of buckets, and the offset of lag, lead and nth_value, must be a positive constant.
  const int position = name == "ntile" ? 0 : 1;
  if (list_length(call.arguments) > position && DatumGetInt32(call.Constant(position)) <= 0) throw call.Refusal();
  if (values.size() == 3) {  // lag or lead with a default, which needs the value's type.
    std::vector<Operand> choices = {values[0], values[2]};
    Unify(choices);
    values = {choices[0], values[1], choices[1]};
  }
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (const Operand& value : values) parts.push_back(value.sql);
  const Operand form = values.empty() ? Operand::Of("", call.result) : values[0];
  return form.With(CastTo(name + "(" + Join(parts, ", ") + ")" + over, form.type));
}

}  // namespace firn
