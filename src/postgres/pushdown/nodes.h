#pragma once

// Translates PostgreSQL's plan nodes into QueryBlocks.

#include "postgres/pushdown/expressions.h"
#include "postgres/pushdown/plan_tree.h"

namespace firn {

// The columns of a node that its parent uses, by resno.
using Needed = std::set<int>;

// The needed columns of a plan's rows. Throws NotPushable if the engine cannot give them.
QueryBlock TranslatePlan(EngineQuery& query, Plan* plan, const Needed& needed);

// TranslatePlan if the plan reads an Iceberg table, or else StreamFromPostgres.
QueryBlock TranslateInput(EngineQuery& query, Plan* plan, const Needed& needed);

// PostgreSQL runs the plan, and sends its rows to the engine.
QueryBlock StreamFromPostgres(EngineQuery& query, Plan* plan, const Needed& needed);

// What follows is shared by the translations of the nodes.

// Whether the plan uses one of `query.bindings`, so that its rows depend on an outer row that only the engine has.
bool IsCorrelated(const EngineQuery& query, const Plan* plan);

// What a node's own conditions and needed targets use of its children.
Needs NeedsOf(const Plan* plan, const Needed& needed);

// Applies the node's conditions and target list to `block`.
QueryBlock ApplyQualAndTargets(Expressions& expressions, Plan* plan, const Needed& needed, QueryBlock block);

// scans.cpp. The block has the table's columns, by attribute number.
QueryBlock OpenScan(EngineQuery& query, CustomScan* scan, const Needed& attnums);
QueryBlock TranslateScan(EngineQuery& query, CustomScan* scan, const Needed& needed);
QueryBlock TranslateCte(EngineQuery& query, CteScan* scan, const Needed& needed);

// joins.cpp
// The equalities of a hash join or a merge join. NIL for any other node.
List* KeyClauses(Plan* plan);
QueryBlock TranslateJoin(EngineQuery& query, Plan* plan, const Needed& needed);

// sets.cpp
QueryBlock TranslateAppend(EngineQuery& query, Plan* plan, Needed needed);
QueryBlock TranslateSetOp(EngineQuery& query, SetOp* plan, const Needed& needed);

// aggregates.cpp. Throws NotPushable, naming them all, if the node has aggregates or window functions that the engine
// lacks. Call it before the node's input is translated, whose own reasons EXPLAIN then lists too.
void RequireKnownAggregates(const Plan* plan, const Needed& needed);

// groups.cpp
QueryBlock TranslateGrouping(EngineQuery& query, Plan* plan, const Needed& needed);
QueryBlock TranslateUnique(EngineQuery& query, Unique* plan, const Needed& needed);

// set_functions.cpp
QueryBlock TranslateProjectSet(EngineQuery& query, Plan* plan, const Needed& needed);
QueryBlock TranslateFunctionScan(EngineQuery& query, FunctionScan* scan, const Needed& needed);
// For a nested loop that calls a set-returning function for each outer row. None for any other join.
std::optional<QueryBlock> TranslateJoinWithFunction(EngineQuery& query, Plan* plan, const Needed& needed);

// windows.cpp
QueryBlock TranslateWindow(EngineQuery& query, WindowAgg* plan, const Needed& needed);

std::string OrderBy(std::span<const OrderKey> keys);

// The keys of a Sort or a MergeAppend.
std::vector<OrderKey> OrderOf(const auto& node, const QueryBlock& rows) {
  std::vector<OrderKey> keys;
  keys.reserve(node.numCols);
  for (int i = 0; i < node.numCols; ++i)
    keys.push_back({rows.Value(node.sortColIdx[i]), node.sortOperators[i], node.collations[i], node.nullsFirst[i]});
  return keys;
}

// The distinct nodes in `expressions` for which `test` holds. The Vars outside those nodes are added to `others`.
std::vector<Node*> FindCalls(List* expressions, bool (*test)(const Node*), Needs& others);

}  // namespace firn
