#include "postgres/pushdown/join_filters.h"

#include <format>

#include "common/text.h"
#include "postgres/pushdown/nodes.h"
#include "postgres/pushdown/plan_effects.h"

namespace firn {
namespace {

// The other side runs twice and goes to the engine, and the rows that are left must be sorted by their numbers.
constexpr double kLeastScannedPerOtherRow = 4;
constexpr double kLeastScannedRows = 1000;

// Past the steps that only prepare a side for its join, and keep its columns.
Plan** BelowPreparations(Plan** side) {
  while ((IsA(*side, Hash) || IsA(*side, Sort) || IsA(*side, Material)) && (*side)->initPlan == NIL)
    side = &(*side)->lefttree;
  return side;
}

bool NeedsRowsWithoutPartner(JoinType type, bool of_outer) {
  if (type == JOIN_LEFT || type == JOIN_ANTI) return of_outer;
  return type == JOIN_RIGHT || type == JOIN_RIGHT_ANTI ? !of_outer : type == JOIN_FULL;
}

}  // namespace

std::optional<JoinFilter> FindJoinFilter(const PlannedStmt* statement, Plan* plan) {
  List* clauses = KeyClauses(plan);
  // A copy of a CteScan could run a data-modifying CTE sooner than the plan does.
  if (clauses == NIL || statement->hasModifyingCTE) return std::nullopt;
  for (const bool is_scan_outer : {true, false}) {
    Plan** scan = BelowPreparations(is_scan_outer ? &plan->lefttree : &plan->righttree);
    Plan* other = *BelowPreparations(is_scan_outer ? &plan->righttree : &plan->lefttree);
    const CustomScan* untranslated = AsUntranslatedScan(*scan);
    const bool pays = (*scan)->plan_rows >= std::max(kLeastScannedRows, kLeastScannedPerOtherRow * other->plan_rows);
    // The scan must learn whenever a parameter of the other side changes.
    if (untranslated != nullptr && pays && !FromPrivate(untranslated->custom_private).lookup &&
        !NeedsRowsWithoutPartner(reinterpret_cast<::Join*>(plan)->jointype, is_scan_outer) &&
        bms_is_subset(other->extParam, (*scan)->extParam) && GivesSameRowsTwice(other)) {
      return {{scan, other, clauses, is_scan_outer}};
    }
  }
  return std::nullopt;
}

void ApplyJoinFilter(EngineQuery& query, const JoinFilter& filter, const QueryBlock& table, QueryBlock& block) {
  const int scan_side = filter.is_scan_outer ? OUTER_VAR : INNER_VAR;
  const int other_side = filter.is_scan_outer ? INNER_VAR : OUTER_VAR;
  Needs needs;
  AddNeeds(filter.clauses, needs);
  const auto* scan = reinterpret_cast<Scan*>(*filter.scan);
  QueryBlock scanned;
  scanned.columns = Expressions(query, {{static_cast<int>(scan->scanrelid), &table}})
                        .Project(scan->plan.targetlist, needs[scan_side], scanned);
  const QueryBlock other =
      StreamFromPostgres(query, static_cast<Plan*>(Pg(copyObjectImpl, filter.other)), needs[other_side]);

  Expressions expressions(query, {{scan_side, &scanned}, {other_side, &other}});
  std::vector<std::string> equalities;
  for (const OpExpr* clause : Each<OpExpr>(filter.clauses)) {
    const Operand outer = expressions.Translate(static_cast<Expr*>(linitial(clause->args)));
    const Operand inner = expressions.Translate(static_cast<Expr*>(lsecond(clause->args)));
    if (outer.can_fail || inner.can_fail) throw NotPushable{"a key that can fail"};
    const auto [a, b] = expressions.KeysToCompare(outer, inner, clause->opno, clause->inputcollid);
    equalities.push_back(std::format("({} = {})", a, b));
  }
  block.from = std::format("({} SEMI JOIN {} ON {})", block.from, other.from, Join(equalities, " AND "));
}

}  // namespace firn
