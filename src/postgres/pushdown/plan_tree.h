#pragma once

// Helpers for PostgreSQL's finished plans.

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "postgres/pg/support.h"

namespace firn {

// The places that hold a node's child plans. Subplans are not among them.
std::vector<Plan**> ChildrenOf(Plan* plan);

// A scan of an Iceberg table that is yet to be translated, or null.
CustomScan* AsUntranslatedScan(Plan* plan);

Plan* SubplanOf(const PlannedStmt* statement, int plan_id);

// Whether there is an untranslated scan in the plan, or in a CTE that it scans.
bool ReadsIceberg(const PlannedStmt* statement, Plan* plan);

bool HasOneRowAtMost(const Plan* plan);
// Whether it reads all of a heap, which for a table that is tiered in place is a scan of a range of TIDs.
inline bool IsPlainHeapScan(const Plan* plan) { return IsA(plan, SeqScan) || IsA(plan, TidRangeScan); }

// The paramids of the InitPlans that may fail or have effects. PostgreSQL runs an InitPlan only when its value is first
// needed, so these must not be evaluated ahead.
std::set<int> UnsafeInitPlanParams(const PlannedStmt* statement);

// Whether it has volatile functions or SubPlans, so that it may be neither skipped nor evaluated twice.
bool IsVolatileOrHasSubPlan(Expr* expression);

// The main plan, the subplans, and all under them.
std::vector<Plan*> AllNodes(const PlannedStmt* statement);

// For each varno, the attribute numbers that expressions use.
using Needs = std::map<int, std::set<int>>;
void AddNeeds(const void* expressions, Needs& needs);

// The expressions of the needed entries of a target list.
List* NeededTargets(const Plan* plan, const std::set<int>& needed);
std::set<int> AllColumns(const Plan* plan);

// expression_tree_mutator with a lambda. `replace` gives a node's replacement, or null to descend into the node.
Expr* MutateExpression(Expr* expression, const std::function<Node*(Node*)>& replace);

// For a dropped or generated column, ExecCheckPlanOutput demands a NULL Const in the target list under an INSERT. So
// such an entry must not be replaced by a Var.
bool IsNullConstant(const Expr* expression);

// Sets the new node `parent` above `child`, to pass on the first `count` of its columns.
Plan* PlaceAbove(Plan* parent, Plan* child, int count);

// A node with the estimates and parameters of `plan`, but none of its children, columns or conditions.
CustomScan* NewNodeInPlaceOf(const Plan* plan, const CustomScanMethods& methods);

// An OUTER_VAR reference to an entry of the child's target list.
Var* OuterVar(const TargetEntry* entry);

}  // namespace firn
