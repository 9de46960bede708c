// Expressions: aggregates and window functions.

#include "common/text.h"
#include "postgres/pushdown/expressions.h"
#include "postgres/pushdown/nodes.h"

extern "C" {
#include "utils/fmgroids.h"
}

namespace firn {
namespace {

using iceberg::Kind;

// The widest DECIMAL for DuckDB's own sum. It leaves 12 of the 38 digits spare, so a trillion rows cannot overflow.
constexpr int kWidestPlainSum = 26;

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

std::string AggregateCall::operator()(std::string_view function, const std::string& arguments) const {
  return std::format("{}({}{}{}){}{}", function, is_distinct ? "DISTINCT " : "", arguments, order_by,
                     filter.empty() ? "" : " FILTER (WHERE " + filter + ")", over);
}

// DuckDB computes an argument before it applies the filter.
Operand Expressions::Filtered(Expr* argument, const AggregateCall& spell) {
  if (spell.filter.empty()) return Translate(argument);
  Operand value = TranslateConditional(argument);
  if (value.can_fail) value.sql = std::format("(CASE WHEN {} THEN {} END)", spell.filter, value.sql);
  return value;
}

// sum(x + n) as sum(x) + n * count(x), whose parts DuckDB computes once for all n. The sum for some row overflows only
// if that for the least or the greatest x does.
std::optional<Operand> Expressions::OfShiftedSum(const Call& call, const AggregateCall& spell) {
  const OpExpr* shift = AsShiftedSum(call.function, call.arguments);
  if (shift == nullptr || spell.is_distinct) return std::nullopt;
  const Call step{shift->opfuncid, shift->args, shift->opresulttype};
  const Operand x = Filtered(step.Argument(0), spell);
  const Operand n = Translate(step.Argument(1));
  const Allowed& allowed = *FindAllowed(step.function);
  std::string sum = std::format("{} {} CAST({} AS HUGEINT) * {}", spell("sum", x.sql), Pg(get_opname, shift->opno),
                                n.sql, spell("count", x.sql));
  const bool may_overflow = x.storage != Storage::kInt2 || shift->opresulttype != INT4OID ||
                            std::abs(int64_t{DatumGetInt32(step.Constant(1))}) > PG_INT32_MAX / 2;
  if (may_overflow) {
    const auto shifted = [&](const char* end) {
      return FillTemplate(step, allowed, {x.With(spell(end, x.sql)), n}).sql;
    };
    sum = std::format("CASE WHEN {} <= {} THEN {} END", shifted("min"), shifted("max"), sum);
  }
  if (call.result == INT8OID) return Operand::Of(CastTo(sum, {Kind::kLong}), INT8OID);
  return Operand::Decimal(CastTo(sum, {Kind::kDecimal, iceberg::kMaxDecimalPrecision, 0}),
                          iceberg::kMaxDecimalPrecision, 0, false);
}

Operand Expressions::OfAggregate(const Call& call, const AggregateCall& spell) {
  const std::string name = AllowedName(call.function, AllowedAggregates());
  if (IsCollection(call.function)) throw call.Refusal();
  const bool is_distinct = spell.is_distinct;
  std::vector<Operand> values;
  for (Expr* argument : Each<Expr>(call.arguments)) values.push_back(Filtered(argument, spell));
  if (values.empty()) return Operand::Of(spell("count", "*"), INT8OID);
  const Operand& value = values[0];
  if (name == "count")
    return Operand::Of(spell(name, is_distinct ? ComparisonKey(value, call.collation, false) : value.sql), INT8OID);
  if (is_distinct && ComparisonKey(value, call.collation, false) != value.sql) throw call.Refusal();
  if (name == "min" || name == "max") {
    if (const auto linguistic = LinguisticCollation(value, call.collation)) {
      if (!value.IsText()) throw NotPushable{call.Refusal().reason + " under a linguistic collation"};
      return value.With(spell("pg_collated_" + name, value.sql + ", " + *linguistic));
    }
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

const OpExpr* AsShiftedSum(Oid aggregate, List* arguments) {
  if (aggregate != F_SUM_INT2 && aggregate != F_SUM_INT4 && aggregate != F_SUM_INT8) return nullptr;
  const auto* entry = FIRN_AS(TargetEntry, linitial(arguments));
  const auto* shift = FIRN_AS(OpExpr, entry != nullptr ? entry->expr : linitial(arguments));
  const Allowed* allowed = shift != nullptr ? FindAllowed(shift->opfuncid) : nullptr;
  if (allowed == nullptr ||
      (allowed->sql.find("pg_add(") == std::string::npos && allowed->sql.find("pg_subtract(") == std::string::npos))
    return nullptr;
  const auto* constant = FIRN_AS(Const, lsecond(shift->args));
  return constant != nullptr && !constant->constisnull ? shift : nullptr;
}

void RequireKnownAggregates(const Plan* plan, const Needed& needed) {
  std::vector<std::string> lacking;
  AnyNode(Pg(list_concat_copy, NeededTargets(plan, needed), plan->qual), [&](Node* node) {
    const auto* window = FIRN_AS(WindowFunc, node);
    if (window == nullptr && !IsA(node, Aggref)) return false;
    const Oid function = window != nullptr ? window->winfnoid : reinterpret_cast<Aggref*>(node)->aggfnoid;
    const bool is_aggregate = window == nullptr || window->winagg;
    if (!AllowedName(function, is_aggregate ? AllowedAggregates() : AllowedWindowFunctions()).empty()) return false;
    const std::string name = "function " + ToUtf8(Pg(format_procedure, function));
    if (std::ranges::count(lacking, name) == 0) lacking.push_back(name);
    return false;
  });
  if (!lacking.empty()) throw NotPushable{Join(lacking, ", and ")};
}

bool IsCollection(Oid aggregate) {
  const std::string name = AllowedName(aggregate, AllowedAggregates());
  return name == "string_agg" || name == "array_agg";
}

Operand Expressions::Aggregate(Aggref* call, const AggregateUse& use) {
  Call plain{call->aggfnoid, NIL, call->aggtype, call->inputcollid};
  for (const TargetEntry* argument : Each<TargetEntry>(call->args)) {
    if (!argument->resjunk) plain.arguments = Pg(lappend, plain.arguments, argument->expr);
  }
  // PostgreSQL may have put outer values in place of a subquery's columns. In SQL, an aggregate of nothing but these
  // belongs to the outer query.
  const auto is_outer = [&](Expr* part) {
    return part != nullptr && !IsParameter(part) && !AnyNode(part, [](Node* node) { return IsA(node, Var); });
  };
  if (!query_.bindings.empty() &&
      (is_outer(call->aggfilter) || std::ranges::any_of(Each<TargetEntry>(call->args), is_outer, &TargetEntry::expr)))
    throw NotPushable{"an aggregate of an outer query's values"};

  AggregateCall spell{call->aggdistinct != NIL, call->aggfilter != nullptr ? Translate(call->aggfilter).sql : ""};
  // PostgreSQL finds distinct values by sorting them, so they too come in an order.
  const auto own_order = [&] {
    std::vector<OrderKey> keys;
    for (SortGroupClause* clause : Each<SortGroupClause>(spell.is_distinct ? call->aggdistinct : call->aggorder)) {
      Node* key = Pg(get_sortgroupclause_expr, clause, call->args);
      keys.push_back(
          {Filtered(reinterpret_cast<Expr*>(key), spell), clause->sortop, Pg(exprCollation, key), clause->nulls_first});
    }
    return keys;
  };
  std::optional<Operand> value;
  if (call->aggkind != 'n') {
    value =
        OfOrderedSet(plain, call->aggdirectargs != NIL ? static_cast<Expr*>(linitial(call->aggdirectargs)) : nullptr,
                     spell, own_order().at(0));
  } else if (use.shows_first_only && call->aggorder != NIL && call->aggfnoid == F_ARRAY_AGG_ANYNONARRAY) {
    value = OfFirstElement(plain, spell, own_order());
  } else if (IsCollection(call->aggfnoid)) {
    value = OfCollection(plain, spell, spell.is_distinct || call->aggorder != NIL ? own_order() : use.input_order);
  } else if (call->aggorder != NIL && (call->aggtype == FLOAT4OID || call->aggtype == FLOAT8OID)) {
    spell.order_by = OrderBy(own_order());  // It decides the last digits. The other aggregates ignore an order.
  } else if (use.splits_sums) {
    value = OfShiftedSum(plain, spell);
  }
  if (!value) value = OfAggregate(plain, spell);
  value->explain_expr = ForExplain(&call->xpr);
  return *value;
}

Operand Expressions::Window(WindowFunc* window, const std::string& over) {
  const Call call{window->winfnoid, window->args, window->wintype, window->inputcollid};
  if (window->winagg)
    return OfAggregate(call,
                       {.filter = window->aggfilter != nullptr ? Translate(window->aggfilter).sql : "", .over = over});
  const std::string name = AllowedName(call.function, AllowedWindowFunctions());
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
