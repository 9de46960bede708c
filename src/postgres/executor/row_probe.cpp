#include "postgres/executor/row_probe.h"

#include <algorithm>
#include <array>
#include <set>

#include "postgres/executor/fallback.h"
#include "postgres/pushdown/engine_plan.h"
#include "postgres/pushdown/plan_effects.h"
#include "postgres/pushdown/plan_tree.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/pushdown/scan_methods.h"

namespace firn {
namespace {

struct Findings {
  std::set<std::pair<const Plan*, Snapshot>> empty_scans;
  std::optional<std::set<Oid>> changed_tables;  // Set once the statement's rows have all been looked at.
};

Findings findings;

CustomScan* AsTableScan(Plan* plan) {
  auto* scan = FIRN_AS(CustomScan, plan);
  return scan != nullptr && scan->methods == &table_scan_methods ? scan : nullptr;
}

CustomScan* FindScan(const PlannedStmt* statement, Index table) {
  for (Plan* plan : AllNodes(statement)) {
    if (CustomScan* scan = AsTableScan(plan); scan != nullptr && scan->scan.scanrelid == table) return scan;
  }
  return nullptr;
}

// Whether the scan needs nothing of the rest of the plan, and gives the same rows each time.
bool StandsAlone(const CustomScan* scan) {
  const Plan& plan = scan->scan.plan;
  const auto is_internal = [](Node* node) {
    return IsA(node, Param) && reinterpret_cast<Param*>(node)->paramkind != PARAM_EXTERN;
  };
  return plan.initPlan == NIL &&
         std::ranges::none_of(std::array{plan.qual, scan->custom_exprs}, [&](List* expressions) {
           return AnyNode(expressions, is_internal) || IsVolatileOrHasSubPlan(reinterpret_cast<Expr*>(expressions));
         });
}

// Runs a copy of `plan`, a part of the query's, which then only reads. Returns whether `test` holds for a row.
bool ReturnsRow(const QueryDesc* query, const Plan& plan, bool stands_alone, const auto& test) {
  PlannedStmt* reader = ReaderOf(query->plannedstmt, static_cast<Plan*>(Pg(copyObjectImpl, &plan)), stands_alone);
  for (Plan* node : AllNodes(reader)) {
    CustomScan* scan = AsTableScan(node);
    EnginePlan reading = scan != nullptr ? FromPrivate(scan->custom_private) : EnginePlan{};
    if (!reading.rows.deletes_matches && !reading.rows.changes_matches) continue;
    reading.rows.deletes_matches = reading.rows.changes_matches = false;
    scan->custom_private = ToPrivate(reading, OriginalOf(scan));
  }
  return Pg([&] {
    QueryDesc* probe = CreateQueryDesc(reader, query->sourceText, query->snapshot, InvalidSnapshot, None_Receiver,
                                       query->params, query->queryEnv, 0);
    PushActiveSnapshot(query->snapshot);
    standard_ExecutorStart(probe, EXEC_FLAG_SKIP_TRIGGERS);
    MemoryContext outer = MemoryContextSwitchTo(probe->estate->es_query_cxt);
    probe->estate->es_direction = ForwardScanDirection;
    bool found = false;
    while (!found) {
      TupleTableSlot* row = ExecProcNode(probe->planstate);
      if (TupIsNull(row)) break;
      found = test(row);
    }
    MemoryContextSwitchTo(outer);
    standard_ExecutorFinish(probe);
    standard_ExecutorEnd(probe);
    PopActiveSnapshot();
    FreeQueryDesc(probe);
    return found;
  });
}

bool HasRow(const QueryDesc* query, const CustomScan* scan) {
  CustomScan without_columns = *scan;
  without_columns.scan.plan.targetlist = NIL;
  return ReturnsRow(query, without_columns.scan.plan, /*stands_alone=*/true, [](TupleTableSlot*) { return true; });
}

// With a join or a subquery, only the whole of the plan below ModifyTable tells which rows it gets.
bool MayReachModifyTable(const QueryDesc* query, Oid relid) {
  if (findings.changed_tables) return findings.changed_tables->contains(relid);
  const PlannedStmt* statement = query->plannedstmt;
  Plan* top = statement->planTree;
  const auto is_harmless = [&](Plan* node) { return node == top || OnlyReads(node); };
  if (!IsA(top, ModifyTable) || !std::ranges::all_of(AllNodes(statement), is_harmless)) return true;
  const AttrNumber column = Pg(ExecFindJunkAttributeInTlist, top->lefttree->targetlist, "tableoid");
  if (column == InvalidAttrNumber) return true;

  auto* rows = static_cast<Plan*>(Pg(copyObjectImpl, top->lefttree));
  rows->initPlan = Pg(list_concat_copy, top->initPlan, rows->initPlan);
  std::set<Oid> tables;
  const auto is_in_table = [&](TupleTableSlot* row) {
    bool is_null = false;
    const Datum table = ExecGetJunkAttribute(row, column, &is_null);
    return !is_null && *tables.insert(DatumGetObjectId(table)).first == relid;
  };
  if (ReturnsRow(query, *rows, /*stands_alone=*/false, is_in_table)) return true;
  findings.changed_tables = std::move(tables);
  return false;
}

}  // namespace

bool MayFindRows(const QueryDesc* query, Index table) {
  const CustomScan* scan = FindScan(query->plannedstmt, table);
  if (scan == nullptr) return true;
  const bool stands_alone = StandsAlone(scan);
  if (stands_alone && !HasRow(query, scan)) {
    findings.empty_scans.emplace(&scan->scan.plan, query->snapshot);
    return false;
  }
  return (stands_alone && FromPrivate(scan->custom_private).rows.changes_matches) ||
         MayReachModifyTable(query, rt_fetch(table, query->plannedstmt->rtable)->relid);
}

bool IsProvenEmpty(const CustomScanState* node) {
  return findings.empty_scans.contains({node->ss.ps.plan, node->ss.ps.state->es_snapshot});
}

void ForgetProbes() { findings = {}; }

}  // namespace firn
