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

// Goes below the steps that might give other rows in a copy, as one that keeps any row of each group does. That is
// possible while they pass the keys' columns on unchanged. Returns whether it has come to a step that may be copied.
bool FindKeysToCopy(JoinFilter& filter) {
  while (!GivesSameRowsTwice(filter.other)) {
    static const std::set<NodeTag> only_drop_rows = {T_Unique,          T_Agg,   T_Group,        T_WindowAgg, T_Sort,
                                                     T_IncrementalSort, T_Limit, T_SubqueryScan, T_Material};
    if (!only_drop_rows.contains(nodeTag(filter.other)) || filter.other->initPlan != NIL) return false;
    for (auto& [number, column] : filter.other_columns) {
      const auto* var =
          column > 0 ? FIRN_AS(Var, static_cast<TargetEntry*>(list_nth(filter.other->targetlist, column - 1))->expr)
                     : nullptr;
      if (var == nullptr) return false;
      column = var->varattno;
    }
    filter.other = *ChildrenOf(filter.other).at(0);
  }
  return true;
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
    JoinFilter filter{.scan = BelowPreparations(is_scan_outer ? &plan->lefttree : &plan->righttree),
                      .other = *BelowPreparations(is_scan_outer ? &plan->righttree : &plan->lefttree),
                      .clauses = clauses,
                      .is_scan_outer = is_scan_outer};
    const CustomScan* scan = AsUntranslatedScan(*filter.scan);
    if (scan == nullptr || FromPrivate(scan->custom_private).lookup ||
        NeedsRowsWithoutPartner(reinterpret_cast<::Join*>(plan)->jointype, is_scan_outer)) {
      continue;
    }
    Needs needs;
    AddNeeds(clauses, needs);
    for (const int number : needs[is_scan_outer ? INNER_VAR : OUTER_VAR]) filter.other_columns[number] = number;
    // The scan must learn whenever a parameter of the copy changes.
    if (FindKeysToCopy(filter) && bms_is_subset(filter.other->extParam, scan->scan.plan.extParam) &&
        scan->scan.plan.plan_rows >= std::max(kLeastScannedRows, kLeastScannedPerOtherRow * filter.other->plan_rows)) {
      return filter;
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
  const auto copied_columns = std::views::values(filter.other_columns);
  const QueryBlock copy = StreamFromPostgres(query, static_cast<Plan*>(Pg(copyObjectImpl, filter.other)),
                                             {copied_columns.begin(), copied_columns.end()});
  QueryBlock other;
  for (const auto [number, column] : filter.other_columns) other.columns[number] = copy.columns.at(column);

  Expressions expressions(query, {{scan_side, &scanned}, {other_side, &other}});
  std::vector<std::string> equalities;
  for (const OpExpr* clause : Each<OpExpr>(filter.clauses)) {
    const Operand outer = expressions.Translate(static_cast<Expr*>(linitial(clause->args)));
    const Operand inner = expressions.Translate(static_cast<Expr*>(lsecond(clause->args)));
    if (outer.can_fail || inner.can_fail) throw NotPushable{"a key that can fail"};
    const auto [a, b] = expressions.KeysToCompare(outer, inner, clause->opno, clause->inputcollid);
    equalities.push_back(std::format("({} = {})", a, b));
  }
  block.from = std::format("({} SEMI JOIN {} ON {})", block.from, copy.from, Join(equalities, " AND "));
}

}  // namespace firn
