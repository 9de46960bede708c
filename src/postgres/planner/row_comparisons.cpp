#include "postgres/planner/row_comparisons.h"

#include "postgres/pg/support.h"

namespace firn {
namespace {

// The comparison of one pair of members, in the row's direction. Without `is_strict` it is as strict as the row's.
// Null if there is no such operator. Call it through Pg.
Expr* ComparePair(const RowCompareExpr* row, int index, std::optional<bool> is_strict) {
  const Oid family = list_nth_oid(row->opfamilies, index);
  int strategy = 0;
  Oid left = InvalidOid;
  Oid right = InvalidOid;
  get_op_opfamily_properties(list_nth_oid(row->opnos, index), family, /*ordering_op=*/false, &strategy, &left, &right);
  if (is_strict && strategy < BTEqualStrategyNumber) {
    strategy = *is_strict ? BTLessStrategyNumber : BTLessEqualStrategyNumber;
  } else if (is_strict) {
    strategy = *is_strict ? BTGreaterStrategyNumber : BTGreaterEqualStrategyNumber;
  }
  const Oid operator_id = get_opfamily_member(family, left, right, static_cast<int16>(strategy));
  if (!OidIsValid(operator_id)) return nullptr;
  const auto member = [&](List* side) { return static_cast<Expr*>(copyObjectImpl(list_nth(side, index))); };
  return make_opclause(operator_id, BOOLOID, /*opretset=*/false, member(row->largs), member(row->rargs), InvalidOid,
                       list_nth_oid(row->inputcollids, index));
}

// The conditions that together stand for the row's. None if it has to stay. Call it through Pg.
List* Expand(const RowCompareExpr* row) {
  if (contain_volatile_functions(AsNode(row)) || contain_subplans(AsNode(row))) return NIL;
  const int last = list_length(row->opnos) - 1;
  List* conditions = lappend(NIL, ComparePair(row, last, std::nullopt));
  for (int i = last - 1; i >= 0; --i) {
    Expr* reaches = ComparePair(row, i, false);
    Expr* passes = ComparePair(row, i, true);
    if (reaches == nullptr || passes == nullptr) return NIL;
    Expr* either = make_orclause(lappend(lappend(NIL, passes), make_ands_explicit(conditions)));
    conditions = lappend(lappend(NIL, reaches), either);
  }
  return conditions;
}

}  // namespace

List* ExpandRowComparisons(List* conditions) {
  List* expanded = NIL;
  for (Node* condition : Each<Node>(conditions)) {
    const auto* row = FIRN_AS(RowCompareExpr, condition);
    List* parts = row != nullptr ? Pg(Expand, row) : NIL;
    expanded = parts != NIL ? Pg(list_concat, expanded, parts) : Pg(lappend, expanded, condition);
  }
  return expanded;
}

}  // namespace firn
