#include "postgres/pushdown/engine_query.h"

#include "common/text.h"
#include "postgres/pushdown/allow_list.h"

namespace firn {

void CheckSqlLength(const std::string& sql) {
  constexpr size_t kMaxSqlBytes = 1 << 20;
  if (sql.size() > kMaxSqlBytes) throw NotPushable{"its translation is too long"};
}

bool OrderKey::IsDescending() const { return ComparisonOf(sort_operator) != "<"; }

std::string OrderKey::Direction() const {
  return std::format("{} NULLS {}", IsDescending() ? "DESC" : "ASC", nulls_first ? "FIRST" : "LAST");
}

std::string OrderKey::Sql() const { return SortKey(value, collation) + " " + Direction(); }

const Operand& QueryBlock::Value(int number) const {
  const auto column = columns.find(number);
  if (column == columns.end()) throw NotPushable{"a system column or a whole row"};
  if (!column->second.value) throw NotPushable{column->second.reason};
  return *column->second.value;
}

void QueryBlock::RequireFiltered() const {
  if (local_conds != NIL) throw NotPushable{local_conds_reasons.at(0)};
}

std::string QueryBlock::IfWherePasses(const std::string& sql) const {
  return where.empty() ? sql : std::format("(CASE WHEN {} THEN {} END)", Join(where, " AND "), sql);
}

void QueryBlock::AddCondition(const Operand& condition) {
  if (!condition.implied.empty()) where.push_back(condition.implied);
  where.push_back(condition.can_fail ? IfWherePasses(condition.sql) : condition.sql);
  CheckSqlLength(where.back());
}

std::string QueryBlock::FromWhere() const {
  return " FROM " + from + (where.empty() ? "" : " WHERE " + Join(where, " AND "));
}

std::string EngineQuery::Parameter(Expr* expression, const ParameterSpec& spec, int* index) {
  int i = 0;
  while (i < list_length(parameters) && !(plan.parameters[i] == spec && Pg(equal, list_nth(parameters, i), expression)))
    ++i;
  if (i == list_length(parameters)) {
    // lappend changes a List in place, and saved copies of this EngineQuery share the old one.
    parameters = Pg(lappend, Pg(list_copy, parameters), expression);
    plan.parameters.push_back(spec);
  }
  if (index != nullptr) *index = i;
  return std::format("{{{}}}", i);
}

int EngineQuery::AddCall(Expr* expression, CallSpec spec) {
  for (int i = 0; i < list_length(calls); ++i) {
    if (plan.calls[i].arguments == spec.arguments && Pg(equal, list_nth(calls, i), expression)) return i;
  }
  calls = Pg(lappend, Pg(list_copy, calls), expression);
  plan.calls.push_back(std::move(spec));
  return list_length(calls) - 1;
}

bool EngineQuery::IsSafeToEvaluateEarly(const Expr* value) const {
  if (const auto* parameter = FIRN_AS(Param, value))
    return parameter->paramkind == PARAM_EXTERN || !unsafe_init_plan_params.contains(parameter->paramid);
  const auto* call = FIRN_AS(FuncExpr, value);
  return IsA(value, Const) || IsA(value, SQLValueFunction) ||
         (call != nullptr && call->args == NIL && call->funcid < FirstGenbkiObjectId);
}

void EngineQuery::WrapInSubquery(QueryBlock& block, const std::string& clauses) {
  const std::string alias = NewAlias();
  std::vector<std::string> selected;
  std::map<std::string, std::string> references;
  const auto select = [&](Operand& value, bool may_share) {
    std::string& reference = references[value.sql];
    if (reference.empty() || !may_share) {
      reference = std::format("{}.c{}", alias, selected.size());
      selected.push_back(std::format("{} AS c{}", value.sql, selected.size()));
    }
    value = value.With(reference);
  };
  for (auto& [number, column] : block.columns) {
    if (column.value) select(*column.value, /*may_share=*/false);  // Grouping sets tell equal columns apart.
  }
  for (auto& [number, leaf] : block.residual_inputs) select(leaf, /*may_share=*/true);
  for (OrderKey& key : block.order) select(key.value, /*may_share=*/true);
  block.from = std::format("(SELECT {}{}{}) {}", selected.empty() ? "TRUE" : Join(selected, ", "), block.FromWhere(),
                           clauses, alias);
  block.where.clear();
  CheckSqlLength(block.from);
}

}  // namespace firn
