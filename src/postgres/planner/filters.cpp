#include "postgres/planner/filters.h"

#include "common/text.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

// Spares `ctid = '(0,1)'` from bringing every row over. PostgreSQL still checks the condition.
std::optional<std::string> RowNumberTest(Expr* clause) {
  const auto* comparison = FIRN_AS(OpExpr, clause);
  if (comparison == nullptr || comparison->opfuncid != F_TIDEQ) return std::nullopt;
  const auto* column = FIRN_AS(Var, linitial(comparison->args));
  const auto* tid = FIRN_AS(Const, lsecond(comparison->args));
  if (column == nullptr || column->varattno != SelfItemPointerAttributeNumber || tid == nullptr || tid->constisnull) {
    return std::nullopt;
  }
  const auto row = ToRowNumber(*DatumGetItemPointer(tid->constvalue));
  return std::format("{} = {}", protocol::kRowNumberSql, row.value_or(protocol::kRowNumberLimit));
}

}  // namespace

Filters SplitFilters(Translator& translator, List* restrictions) {
  Filters filters;
  std::vector<std::string> pushed;
  for (RestrictInfo* restriction : Each<RestrictInfo>(restrictions)) {
    std::optional<Operand> condition = translator.Condition(restriction->clause);
    if (condition) {
      pushed.push_back(condition->sql);
      filters.pruning.operands.push_back(std::move(condition->pruning));
      continue;
    }
    if (const auto test = RowNumberTest(restriction->clause)) pushed.push_back(*test);
    filters.local = Pg(lappend, filters.local, restriction->clause);
    filters.pruning.operands.push_back({iceberg::Predicate::Op::kUnknown});
  }
  filters.from_where = std::format(" FROM {}('0') t", protocol::kScanFunction);
  if (!pushed.empty()) filters.from_where += " WHERE " + Join(pushed, " AND ");
  return filters;
}

}  // namespace firn
