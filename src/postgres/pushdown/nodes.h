#pragma once

// From PostgreSQL's plan nodes to blocks of SQL.

#include "postgres/pushdown/expressions.h"
#include "postgres/pushdown/plan_tree.h"

namespace firn {

using Needed = std::set<int>;

// The needed columns of a plan's rows. Throws NotPushable if the engine cannot give them.
Block TranslatePlan(EngineQuery& query, Plan* plan, const Needed& needed);

// The same, or a stream if the plan reads no Iceberg table.
Block TranslateInput(EngineQuery& query, Plan* plan, const Needed& needed);

// PostgreSQL runs the plan, and sends its rows to the engine.
Block Stream(EngineQuery& query, Plan* plan, const Needed& needed);

// What follows is shared by the translations of the nodes.

// Whether the plan's rows depend on a row of an outer query that the engine also runs.
bool UsesBindings(const EngineQuery& query, const Plan* plan);

// What a node's own conditions and needed targets use of its children.
Needs NeedsOf(const Plan* plan, const Needed& needed);

// Applies the node's conditions and target list to `block`.
Block Finish(Expressions& expressions, Plan* plan, const Needed& needed, Block block);

// scans.cpp. The block has the table's columns, by attribute number.
Block OpenScan(EngineQuery& query, CustomScan* scan, const Needed& attnums);
Block TranslateScan(EngineQuery& query, CustomScan* scan, const Needed& needed);
Block TranslateCte(EngineQuery& query, CteScan* scan, const Needed& needed);

// joins.cpp
Block TranslateJoin(EngineQuery& query, Plan* plan, const Needed& needed);

// sets.cpp
Block TranslateAppend(EngineQuery& query, Plan* plan, Needed needed);
Block TranslateSetOp(EngineQuery& query, SetOp* plan, const Needed& needed);

// groups.cpp
Block TranslateGrouping(EngineQuery& query, Plan* plan, const Needed& needed);
Block TranslateUnique(EngineQuery& query, Unique* plan, const Needed& needed);

// windows.cpp
Block TranslateWindow(EngineQuery& query, WindowAgg* plan, const Needed& needed);

std::string OrderBy(std::span<const OrderKey> keys);

// The keys of a Sort or a MergeAppend.
std::vector<OrderKey> OrderOf(const auto& node, const Block& rows) {
  std::vector<OrderKey> keys;
  keys.reserve(node.numCols);
  for (int i = 0; i < node.numCols; ++i)
    keys.push_back({rows.Value(node.sortColIdx[i]), node.sortOperators[i], node.collations[i], node.nullsFirst[i]});
  return keys;
}

// The calls in expressions for which `test` holds, each once, and with `others` the columns used outside them.
std::vector<Node*> FindCalls(List* expressions, bool (*test)(const Node*), Needs& others);

}  // namespace firn
