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
CustomScan* AsRawScan(Plan* plan);

Plan* SubplanOf(const PlannedStmt* statement, int plan_id);

// Also through the CTEs that it scans.
bool ReadsIceberg(const PlannedStmt* statement, Plan* plan);

bool HasOneRowAtMost(const Plan* plan);

// The parameters that are set by subqueries which may fail, or have effects.
std::set<int> RiskyParameters(const PlannedStmt* statement);

// Whether it has volatile functions or subqueries.
bool MustRunOnce(Expr* expression);

// The main plan, the subplans, and all under them.
std::vector<Plan*> AllNodes(const PlannedStmt* statement);

// The attributes that expressions use of each varno.
using Needs = std::map<int, std::set<int>>;
void AddNeeds(const void* expressions, Needs& needs);

// The expressions of the needed entries of a target list.
List* NeededTargets(const Plan* plan, const std::set<int>& needed);
std::set<int> AllColumns(const Plan* plan);

// Rebuilds an expression. `replace` gives a node's replacement, or null to have its parts looked at.
Expr* Rewritten(Expr* expression, const std::function<Node*(Node*)>& replace);

bool IsNullConstant(const Expr* expression);

// Sets the new node `parent` above `child`, to pass on the first `count` of its columns.
Plan* Above(Plan* parent, Plan* child, int count);

// A column of a node's first child, as a target list has it.
Var* OuterVar(const TargetEntry* entry);

}  // namespace firn
