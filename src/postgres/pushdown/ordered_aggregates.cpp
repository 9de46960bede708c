// Expressions: aggregates that need all values of a group, in an order. The engine collects those in a list.

#include <format>

#include "common/text.h"
#include "postgres/pushdown/expressions.h"
#include "postgres/pushdown/nodes.h"

namespace firn {
namespace {

using iceberg::Kind;

// The values of `key` in its order. To sort each group's list is quicker than an ORDER BY in the aggregate, and allows
// DISTINCT, but needs a value that is its own key.
std::string SortedList(AggregateCall spell, const OrderKey& key) {
  const std::string& value = key.value.sql;
  const auto linguistic = key.value.IsText() ? LinguisticCollation(key.value, key.collation) : std::nullopt;
  if (linguistic)
    return std::format("pg_collated_sort({}, {}, {}, {})", spell("list", value), *linguistic, key.IsDescending(),
                       key.nulls_first);
  // list_sort returns 0 for -0.
  if (SortKey(key.value, key.collation) == value && !key.value.type.IsFloating()) {
    return std::format("list_sort({}, '{}', 'NULLS {}')", spell("list", value), key.IsDescending() ? "DESC" : "ASC",
                       key.nulls_first ? "FIRST" : "LAST");
  }
  if (spell.is_distinct && SortKey(key.value, key.collation) != value)
    throw NotPushable{"DISTINCT in a collection of " + TypeNameOf(key.value.base_type)};
  spell.order_by = OrderBy({&key, 1});
  return spell("list", value);
}

// An array of `element`, with no SQL.
Operand ArrayOf(const Operand& element, Oid array_type) {
  if (element.origin || (element.type.IsNested() && element.storage != Storage::kInterval))
    throw NotPushable{"an array of " + TypeNameOf(element.base_type)};
  const Codec array = Codec::For(array_type, element.AsColumn(0).typmod, CurrentMemoryContext);
  if (array.storage != Storage::kArray || array.members[0].storage != element.storage)
    throw NotPushable{"an array of computed values of " + TypeNameOf(element.base_type)};
  return Operand::Of("", array);
}

// The constants that a percentile is asked for: one, or the elements of an array.
std::vector<Expr*> FractionsOf(Expr* argument) {
  const auto* constant = FIRN_AS(Const, argument);
  const auto is_fraction = [](Expr* one) {
    const auto* number = FIRN_AS(Const, one);
    return !number->constisnull && DatumGetFloat8(number->constvalue) >= 0 && DatumGetFloat8(number->constvalue) <= 1;
  };
  std::vector<Expr*> fractions;
  if (constant != nullptr && constant->consttype == FLOAT8OID) {
    fractions = {argument};
  } else if (constant != nullptr && !constant->constisnull) {
    const ArrayType* array = Pg([&] { return DatumGetArrayTypeP(constant->constvalue); });
    if (ARR_NDIM(array) == 1 && ARR_LBOUND(array)[0] == 1) fractions = ElementsOf(constant);
  }
  if (fractions.empty() || !std::ranges::all_of(fractions, is_fraction))
    throw NotPushable{"a percentile that is no constant from 0 to 1"};
  return fractions;
}

}  // namespace

Operand Expressions::OfCollection(const Call& call, const AggregateCall& spell, const std::vector<OrderKey>& order) {
  const Operand value = Filtered(call.Argument(0), spell);
  const bool is_own_order = order.size() == 1 && order[0].value.sql == value.sql;
  AggregateCall ordered = spell;
  query_.is_unrepeatable |= !is_own_order;
  query_.collects_values = true;
  if (list_length(call.arguments) == 1) {
    if (!is_own_order) ordered.order_by = OrderBy(order);
    return ArrayOf(value, call.result).With(is_own_order ? SortedList(spell, order[0]) : ordered("list", value.sql));
  }
  call.Constant(1);  // Throws unless the separator is a constant.
  if (!value.IsText()) throw call.Refusal();
  const std::string separator = Translate(call.Argument(1)).sql;
  if (spell.is_distinct) {
    // The separator is among the distinct arguments, so it may come first.
    const OrderKey& key = order.at(order[0].value.sql == value.sql ? 0 : 1);
    return Operand::Of(std::format("list_aggregate({}, 'string_agg', {})", SortedList(spell, key), separator), TEXTOID);
  }
  ordered.order_by = OrderBy(order);
  return Operand::Of(ordered("string_agg", value.sql + ", " + separator), TEXTOID);
}

// An array of the first value alone, for which no others need be kept.
Operand Expressions::OfFirstElement(const Call& call, const AggregateCall& spell, const std::vector<OrderKey>& order) {
  const Operand value = Filtered(call.Argument(0), spell);
  if (value.type.IsFloating()) return OfCollection(call, spell, order);  // arg_min_null returns 0 for -0.
  std::vector<std::string> keys;
  keys.reserve(order.size());
  for (const OrderKey& key : order)
    keys.push_back(std::format("{}, '{}'", SortKey(key.value, key.collation), key.Direction()));
  query_.is_unrepeatable = true;
  const AggregateCall plain{.filter = spell.filter};
  return ArrayOf(value, call.result)
      .With("list_value(" + plain("arg_min_null", std::format("{}, create_sort_key({})", value.sql, Join(keys, ", "))) +
            ")");
}

Operand Expressions::OfOrderedSet(const Call& call, Expr* fractions, const AggregateCall& spell,
                                  const OrderKey& order) {
  const Operand& value = order.value;
  query_.collects_values = true;
  AggregateCall present = spell;
  present.filter = (spell.filter.empty() ? "" : spell.filter + " AND ") + value.sql + " IS NOT NULL";
  if (fractions == nullptr) {
    // Of equal values that print differently, any may stand for them. So their keys must be equal too.
    if (ComparisonKey(value, order.collation, /*is_ordered=*/false) != value.sql) throw call.Refusal();
    return value.With(std::format("list_extract({0}, pg_mode_place({0}))", SortedList(present, order)));
  }

  const bool interpolates = std::string_view(Pg(get_func_name, call.function)) == "percentile_cont";
  if (interpolates && value.storage != Storage::kFloat8) throw call.Refusal();
  const bool is_plain_number = value.IsInteger() || value.storage == Storage::kFloat8;
  std::vector<std::string> results;
  for (Expr* one : FractionsOf(fractions)) {
    const std::string fraction = Translate(one).sql;
    results.push_back(is_plain_number ? std::format("pg_percentile_{}({}, {}, {})", interpolates ? "cont" : "disc",
                                                    present("list", value.sql), fraction, order.IsDescending())
                                      : std::format("list_extract({}, pg_percentile_place({}, {}))",
                                                    SortedList(present, order), fraction, present("count", value.sql)));
  }
  if (Pg(exprType, AsNode(fractions)) == FLOAT8OID) return value.With(results[0]);
  return ArrayOf(value, call.result)
      .With(
          std::format("(CASE WHEN {} > 0 THEN list_value({}) END)", present("count", value.sql), Join(results, ", ")));
}

}  // namespace firn
