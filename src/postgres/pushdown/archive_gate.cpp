#include "postgres/pushdown/archive_gate.h"

#include <algorithm>

#include "postgres/pushdown/engine_plan.h"
#include "postgres/pushdown/plan_tree.h"
#include "postgres/pushdown/scan_methods.h"
#include "postgres/table/layout.h"
#include "protocol/wire.h"

extern "C" {
#include "access/nbtree.h"
}

namespace firn {
namespace {

// The scan of a branch that only sorts and limits its rows, and so keeps its columns.
CustomScan* ScanOfBranch(Plan* plan) {
  while ((IsA(plan, Limit) || IsA(plan, Sort)) && plan->initPlan == NIL) plan = plan->lefttree;
  return plan->initPlan == NIL ? AsUntranslatedScan(plan) : nullptr;
}

// Null unless it is a column of a type whose bounds a gate can compare.
const Var* AsBoundedColumn(const void* expression) {
  const auto* relabel = FIRN_AS(RelabelType, AsNode(expression));
  const auto* column = FIRN_AS(Var, relabel != nullptr ? AsNode(relabel->arg) : AsNode(expression));
  if (column == nullptr || column->varattno == SelfItemPointerAttributeNumber) return column;
  static constexpr std::array<Oid, 7> kTypes = {INT2OID,      INT4OID,        INT8OID, DATEOID,
                                                TIMESTAMPOID, TIMESTAMPTZOID, UUIDOID};
  return column->varattno > 0 && std::ranges::count(kTypes, Pg(getBaseType, column->vartype)) > 0 ? column : nullptr;
}

// Jumps on an error.
std::optional<GateSpec::Condition> ConditionOn(const Var* column, Oid operator_id) {
  const Oid family = lookup_type_cache(getBaseType(column->vartype), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
  if (!OidIsValid(operator_id) || !op_in_opfamily(operator_id, family)) return std::nullopt;
  int strategy = 0;
  Oid left = InvalidOid;
  Oid right = InvalidOid;
  get_op_opfamily_properties(operator_id, family, /*ordering_op=*/false, &strategy, &left, &right);
  return GateSpec::Condition{.attnum = column->varattno,
                             .strategy = static_cast<StrategyNumber>(strategy),
                             .compare = get_opfamily_proc(family, left, right, BTORDER_PROC),
                             .reads_local_time = left == TIMESTAMPOID && right == TIMESTAMPTZOID};
}

void AddCondition(Node* clause, GateSpec& spec, List*& values) {
  const auto* comparison = FIRN_AS(OpExpr, clause);
  const auto* list = FIRN_AS(ScalarArrayOpExpr, clause);
  List* operands = comparison != nullptr ? comparison->args : list != nullptr && list->useOr ? list->args : NIL;
  if (list_length(operands) != 2) return;
  const bool is_mirrored = comparison != nullptr && AsBoundedColumn(linitial(operands)) == nullptr;
  const Var* column = AsBoundedColumn(list_nth(operands, is_mirrored ? 1 : 0));
  auto* value = static_cast<Expr*>(list_nth(operands, is_mirrored ? 0 : 1));
  if (column == nullptr || Pg(contain_var_clause, AsNode(value)) || IsVolatileOrHasSubPlan(value)) return;
  const Oid operator_id = comparison != nullptr ? comparison->opno : list->opno;
  auto condition = Pg([&] { return ConditionOn(column, is_mirrored ? get_commutator(operator_id) : operator_id); });
  if (!condition) return;
  condition->is_list = list != nullptr;
  spec.conditions.push_back(*condition);
  values = Pg(lappend, values, value);
}

std::optional<GateSpec::Order> OrderOfMerge(const MergeAppend* merge, const CustomScan* scan) {
  if (merge == nullptr) return std::nullopt;
  const int slot_index = merge->sortColIdx[0] - 1;
  const Var* column =
      AsBoundedColumn(static_cast<TargetEntry*>(list_nth(scan->scan.plan.targetlist, slot_index))->expr);
  if (column == nullptr || column->varattno < 0) return std::nullopt;
  const TypeCacheEntry* type =
      Pg(lookup_type_cache, Pg(getBaseType, column->vartype), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
  const Oid order = merge->sortOperators[0];
  if (order != type->lt_opr && order != type->gt_opr) return std::nullopt;
  return GateSpec::Order{column->varattno, slot_index, order == type->gt_opr, merge->nullsFirst[0], merge->numCols > 1};
}

// A gate that stands for `branch`, whose columns are shown as the entries of `targets`.
CustomScan* NewGate(const Plan* branch, List* targets) {
  CustomScan* gate = NewNodeInPlaceOf(branch, archive_gate_methods);
  gate->custom_scan_tlist = targets;
  Pg([&] {
    for (TargetEntry* entry : Each<TargetEntry>(targets)) {
      TargetEntry* copy = flatCopyTargetEntry(entry);
      copy->expr = &makeVarFromTargetEntry(INDEX_VAR, entry)->xpr;
      gate->scan.plan.targetlist = lappend(gate->scan.plan.targetlist, copy);
    }
  });
  return gate;
}

// Returns whether the gate may return a made-up row.
bool AddGate(const PlannedStmt* statement, Plan*& branch, const MergeAppend* merge, bool scans_only) {
  const CustomScan* scan = ScanOfBranch(branch);
  if (scan == nullptr || scan->custom_exprs != NIL) return false;
  const RowUse use = FromPrivate(scan->custom_private).rows;
  const OpenRelation table(rt_fetch(scan->scan.scanrelid, statement->rtable)->relid, NoLock);
  GateSpec spec{scan->scan.scanrelid, use.files_only};
  if (!IsIceberg(table.get())) return false;
  spec.order = OrderOfMerge(merge, scan);
  // A table with no buffer locks all its rows, and whether a statement must do that is found by running its scan.
  const bool has_buffer = HasHeap(table.get());
  const bool only_reads =
      statement->commandType == CMD_SELECT && statement->rowMarks == NIL && !statement->hasModifyingCTE;
  if (!use.files_only && (!table->rd_rel->relispartition || use.is_cursor || IsTiered(table.get()) ||
                          !(has_buffer || (spec.order && only_reads))))
    return false;

  const Plan& plan = scan->scan.plan;
  spec.scans_only =
      scans_only || Pg(contain_subplans, AsNode(plan.qual)) || Pg(contain_subplans, AsNode(plan.targetlist));
  CustomScan* gate = NewGate(branch, plan.targetlist);
  for (Node* clause : Each<Node>(plan.qual)) AddCondition(clause, spec, gate->custom_exprs);
  gate->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
  gate->custom_relids = Pg(bms_make_singleton, static_cast<int>(spec.range_table_index));
  gate->custom_private = ToPrivate(protocol::Encode(spec), branch);
  branch = &gate->scan.plan;
  return spec.order.has_value();
}

// Null unless both are the same for each run of the plan.
Node* RowsTakenBy(const Limit* limit) {
  const auto varies = [](Node* node) {
    return IsA(node, Param) && reinterpret_cast<Param*>(node)->paramkind != PARAM_EXTERN;
  };
  for (Node* count : {limit->limitCount, limit->limitOffset}) {
    if (AnyNode(count, varies) || IsVolatileOrHasSubPlan(reinterpret_cast<Expr*>(count))) return nullptr;
  }
  if (limit->limitCount == nullptr || limit->limitOffset == nullptr) return limit->limitCount;
  return Pg([&] {
    // Halved, so that the sum cannot overflow. Nobody has that many rows.
    const auto capped = [](Node* count) {
      Const* most =
          makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(PG_INT64_MAX / 2), false, FLOAT8PASSBYVAL);
      return makeFuncExpr(F_INT8SMALLER, INT8OID, lappend(lappend(NIL, count), most), InvalidOid, InvalidOid,
                          COERCE_EXPLICIT_CALL);
    };
    List* both = lappend(lappend(NIL, capped(limit->limitCount)), capped(limit->limitOffset));
    return AsNode(makeFuncExpr(F_INT8PL, INT8OID, both, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
  });
}

}  // namespace

bool AppendsArchive(const PlannedStmt* statement, Plan* plan) {
  if (!IsA(plan, Append) && !IsA(plan, MergeAppend)) return false;
  const std::vector<Plan**> branches = ChildrenOf(plan);
  const auto count = std::ranges::count_if(branches, [&](Plan** branch) { return ReadsIceberg(statement, *branch); });
  return count > 0 && std::cmp_less(count, branches.size());
}

bool ReadsHeapInOrder(const PlannedStmt* statement, Plan* plan) {
  const auto passes_rows_on = [](const Plan* node) {
    return IsA(node, NestLoop) || IsA(node, HashJoin) || IsA(node, MergeJoin) || IsA(node, Result) ||
           IsA(node, Unique) || IsA(node, IncrementalSort) || IsA(node, SubqueryScan);
  };
  while (passes_rows_on(plan) && !ChildrenOf(plan).empty()) plan = *ChildrenOf(plan)[0];
  const auto is_index_scan = [](Plan** branch) { return IsA(*branch, IndexScan) || IsA(*branch, IndexOnlyScan); };
  const auto is_sort = [](Plan** branch) { return IsA(*branch, Sort); };
  const std::vector<Plan**> branches = ChildrenOf(plan);
  return AppendsArchive(statement, plan) && std::ranges::any_of(branches, is_index_scan) &&
         std::ranges::any_of(branches, is_sort);
}

void PassLimitDown(const Limit* limit, Plan* append) {
  Node* count = limit->limitOption == LIMIT_OPTION_WITH_TIES ? nullptr : RowsTakenBy(limit);
  if (count == nullptr) return;
  for (Plan** branch : ChildrenOf(append)) {
    if (!IsA(*branch, Sort)) continue;
    auto* own = Pg([] { return makeNode(Limit); });
    *branch = PlaceAbove(&own->plan, *branch, list_length((*branch)->targetlist));
    own->limitCount = count;
    own->limitOption = LIMIT_OPTION_COUNT;
  }
}

Plan* AddGates(const PlannedStmt* statement, Plan* append, bool scans_only) {
  bool makes_up_rows = false;
  for (Plan** branch : ChildrenOf(append))
    makes_up_rows |= AddGate(statement, *branch, FIRN_AS(MergeAppend, append), scans_only);
  if (!makes_up_rows) return append;
  auto* filter = Pg([] { return makeNode(CustomScan); });
  filter->methods = &bound_filter_methods;
  return PlaceAbove(&filter->scan.plan, append, list_length(append->targetlist));
}

}  // namespace firn
