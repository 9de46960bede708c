// Expressions: subqueries that PostgreSQL did not turn into joins.

#include "common/text.h"
#include "postgres/pushdown/nodes.h"

namespace firn {
namespace {

// Adds PARAM_EXEC Params to `query.bindings` while it lives.
class Binding {
 public:
  Binding(EngineQuery& query, const List* ids, const std::vector<Operand>& values)
      : query_(query), outer_(query.bindings) {
    for (int i = 0; i < list_length(ids); ++i) query.bindings[list_nth_int(ids, i)] = values.at(i).With(values[i].sql);
  }
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() { query_.bindings = std::move(outer_); }

 private:
  EngineQuery& query_;
  std::map<int, Operand> outer_;
};

}  // namespace

Operand Expressions::OfAnyOrAll(SubPlan* subplan, QueryBlock& rows) {
  std::vector<Operand> values;
  for (int i = 1; i <= list_length(subplan->paramIds); ++i) values.push_back(rows.Value(i));
  const Binding binding(query_, subplan->paramIds, values);
  const bool is_any = subplan->subLinkType == ANY_SUBLINK;
  const auto exists = [&](const Operand& condition) {
    QueryBlock matching = rows;
    matching.AddCondition(condition);
    return "EXISTS (SELECT 1" + matching.FromWhere() + ")";
  };
  if (is_any && subplan->unknownEqFalse) return {exists(Translate(reinterpret_cast<Expr*>(subplan->testexpr)))};

  const auto* comparison = FIRN_AS(OpExpr, subplan->testexpr);
  if (comparison == nullptr || list_length(comparison->args) != 2) throw NotPushable{"a subquery that compares rows"};
  const Operand left = Translate(static_cast<Expr*>(linitial(comparison->args)));
  const std::string& symbol = ComparisonOf(comparison->opno);
  if (symbol != "=" && symbol != "<>" && LinguisticCollation(left, comparison->inputcollid))
    throw NotPushable{"ANY or ALL by a linguistic order"};
  const auto [a, b] = KeysToCompare(left, Translate(static_cast<Expr*>(lsecond(comparison->args))), comparison->opno,
                                    comparison->inputcollid);
  return {std::format("({} {} {} (SELECT {}{}))", a, symbol, is_any ? "ANY" : "ALL", b, rows.FromWhere())};
}

Operand Expressions::OfSubplan(SubPlan* subplan) {
  const SubLinkType type = subplan->subLinkType;
  if (type != EXISTS_SUBLINK && type != EXPR_SUBLINK && type != ANY_SUBLINK && type != ALL_SUBLINK)
    throw NotPushable{"this kind of subquery"};
  if (!query_.allows_subqueries) throw NotPushable{"a subquery"};
  const int fallible_before = query_.fallible_calls;
  std::vector<Operand> arguments;
  for (Expr* argument : Each<Expr>(subplan->args)) arguments.push_back(Translate(argument));
  const Binding binding(query_, subplan->parParam, arguments);
  query_.has_subqueries = true;

  Plan* plan = SubplanOf(query_.statement, subplan->plan_id);
  const auto numbers = std::views::iota(1, (type == EXPR_SUBLINK ? 1 : list_length(subplan->paramIds)) + 1);
  QueryBlock rows = TranslateInput(query_, plan, {numbers.begin(), numbers.end()});
  rows.RequireFiltered();
  Operand result{"EXISTS (SELECT 1" + rows.FromWhere() + ")"};
  if (type == EXPR_SUBLINK) {
    const bool has_one_row = HasOneRowAtMost(plan);
    // The value goes into list() below. In SQL, an aggregate of nothing but outer values belongs to the outer query, so
    // the value is first made a column of a subquery.
    if (!has_one_row) query_.WrapInSubquery(rows);
    const Operand& value = rows.Value(1);
    result = has_one_row
                 ? value.With(std::format("(SELECT {}{})", value.sql, rows.FromWhere()))
                 : value.With(std::format("pg_at_most_one((SELECT list({}){}))[1]", value.sql, rows.FromWhere()),
                              /*other_can_fail=*/true);
  } else if (type != EXISTS_SUBLINK) {
    result = OfAnyOrAll(subplan, rows);
  }
  // DuckDB computes a subquery for all rows, whatever CASE it stands in.
  const bool can_fail = query_.fallible_calls > fallible_before || std::ranges::any_of(arguments, &Operand::can_fail);
  if (can_fail && query_.conditional_depth > 0) throw NotPushable{"a subquery that can fail, in a branch"};
  query_.fallible_calls += result.can_fail ? 1 : 0;
  return result;
}

void Expressions::BindAggregatesOfCte(const CteScan* scan) {
  List* own = Pg(list_concat_copy, scan->scan.plan.qual, scan->scan.plan.targetlist);
  for (const Plan* node : AllNodes(query_.statement)) {
    for (SubPlan* subplan : Each<SubPlan>(node->initPlan)) {
      if (subplan->subLinkType != EXPR_SUBLINK) continue;
      const Plan* plan = SubplanOf(query_.statement, subplan->plan_id);
      const auto* source = HasOneRowAtMost(plan) ? FIRN_AS(CteScan, plan->lefttree) : nullptr;
      const int id = linitial_int(subplan->setParam);
      const auto is_its_value = [&](Node* part) {
        const auto* parameter = FIRN_AS(Param, part);
        return parameter != nullptr && parameter->paramkind == PARAM_EXEC && parameter->paramid == id;
      };
      if (source == nullptr || source->ctePlanId != scan->ctePlanId || !AnyNode(own, is_its_value)) continue;
      const EngineQuery before = query_;
      try {
        query_.is_unrepeatable = false;
        const Operand value = OfSubplan(subplan);
        // PostgreSQL may still run the InitPlan for another node, so both must get the same value. Or it might never
        // have run it, so the subquery must not fail or evaluate anything new.
        if (query_.is_unrepeatable || query_.fallible_calls > before.fallible_calls ||
            query_.streams.size() > before.streams.size() ||
            list_length(query_.parameters) > list_length(before.parameters))
          throw NotPushable{};
        query_.is_unrepeatable = before.is_unrepeatable;
        query_.bindings[id] = value;
      } catch (const NotPushable&) {
        query_ = before;
      }
    }
  }
}

}  // namespace firn
