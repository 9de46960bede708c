// Translator: aggregates. Where the engine cannot give numeric's exact result, it gives parts that the backend
// finishes.

#include "postgres/planner/translator.h"

namespace firn {
namespace {

using iceberg::Kind;
using Finish = OutputSpec::Finish;

// With 12 digits to spare, a sum fits 38 for a trillion rows.
constexpr int kWidestPlainSum = 26;

// Spells calls of aggregate functions with one aggregate's DISTINCT and FILTER.
class Calls {
 public:
  Calls(const Aggref& aggregate, std::string filter) : aggregate_(aggregate), filter_(std::move(filter)) {}

  std::string operator()(std::string_view function, const std::string& argument) const {
    return std::format("{}({}{}){}", function, is_distinct() ? "DISTINCT " : "", argument, filter_);
  }
  bool is_distinct() const { return aggregate_.aggdistinct != NIL; }

  AggregateParts Value(const std::string& sql, Storage storage, const iceberg::Type& type) const {
    const int32 typmod = storage == Storage::kDecimal ? NumericTypmod(type.precision, type.scale) : -1;
    return {{sql}, {.type = aggregate_.aggtype, .typmod = typmod}, Operand{sql, storage, type}};
  }

 private:
  const Aggref& aggregate_;
  std::string filter_;
};

bool IsInteger(const Operand& operand) {
  return operand.storage >= Storage::kInt2 && operand.storage <= Storage::kInt8;
}

std::optional<AggregateParts> SumOrAverage(const Calls& call, const Operand& argument, bool is_average) {
  if (argument.type.IsFloating()) {
    if (is_average)
      return call.Value(call("pg_avg", CastTo(argument.sql, {Kind::kDouble})), Storage::kFloat8, {Kind::kDouble});
    return call.Value(call("pg_sum", argument.sql), argument.storage, argument.type);
  }
  if (!IsInteger(argument) && argument.type.kind != Kind::kDecimal) return std::nullopt;

  const int scale = argument.type.scale;
  const iceberg::Type total{Kind::kDecimal, iceberg::kMaxDecimalPrecision, scale};
  const std::string sum = CastTo(call("sum", argument.sql), total);
  const bool is_wide = argument.type.precision > kWidestPlainSum;
  if (!is_average && argument.type.kind == Kind::kInt) {
    return call.Value(CastTo(call("sum", argument.sql), {Kind::kLong}), Storage::kInt8, {Kind::kLong});
  }
  if (!is_average && !is_wide) return call.Value(sum, Storage::kDecimal, total);
  if (is_wide && call.is_distinct()) return std::nullopt;

  AggregateParts parts{
      .output = {.finish = is_average ? Finish::kAverage : Finish::kSum, .type = NUMERICOID, .scale = scale}};
  const auto of = [&](const char* function) { return std::format("{}({})", function, argument.sql); };
  parts.sql = {is_wide ? call("sum", of("decimal_high")) : "CAST(0 AS HUGEINT)",
               is_wide ? call("sum", of("decimal_low")) : sum,
               argument.storage == Storage::kFreeDecimal ? call("max", of("decimal_places")) : std::to_string(scale)};
  if (is_average) parts.sql.push_back(call("count", argument.sql));
  return parts;
}

}  // namespace

std::optional<AggregateParts> Translator::OfAggregate(Aggref* aggregate) {
  if (aggregate->aggfnoid >= FirstGenbkiObjectId || aggregate->agglevelsup != 0 || aggregate->aggorder != NIL ||
      aggregate->aggkind != 'n' || list_length(aggregate->args) > 1) {
    return std::nullopt;
  }
  std::string filter;
  if (aggregate->aggfilter != nullptr) {
    const auto condition = Infallible(aggregate->aggfilter);
    if (!condition) return std::nullopt;
    filter = " FILTER (WHERE " + condition->sql + ")";
  }
  const Calls call(*aggregate, filter);
  if (aggregate->aggfnoid == F_COUNT_) return call.Value(call("count", "*"), Storage::kInt8, {Kind::kLong});
  if (aggregate->args == NIL) return std::nullopt;

  // DuckDB computes an argument before it applies the filter.
  Expr* input = static_cast<TargetEntry*>(linitial(aggregate->args))->expr;
  const auto argument = filter.empty() ? Translate(input) : Infallible(input);
  const Oid type = Pg(exprType, AsNode(input));
  if (!argument || (call.is_distinct() &&
                    !HasEngineEquality(type, Pg(exprTypmod, AsNode(input)), *argument, aggregate->inputcollid))) {
    return std::nullopt;
  }

  const std::string name = Pg(get_func_name, aggregate->aggfnoid);
  if (name == "count") return call.Value(call(name, argument->sql), Storage::kInt8, {Kind::kLong});
  if (name == "sum" || name == "avg") return SumOrAverage(call, *argument, name == "avg");
  if (name == "bool_and" || name == "bool_or" || name == "every") {
    return call.Value(call(name == "bool_or" ? name : "bool_and", argument->sql), Storage::kBool, {Kind::kBoolean});
  }
  if ((name == "min" || name == "max") && HasEngineOrder(type, *argument, aggregate->inputcollid)) {
    return call.Value(call(name, argument->sql), argument->storage, argument->type);
  }
  return std::nullopt;
}

}  // namespace firn
