#pragma once

// Makes the CustomScan nodes that run a translation.

#include "postgres/pushdown/join_filters.h"
#include "postgres/pushdown/nodes.h"

namespace firn {

// Adds to EnginePlan::not_pushed_because. A step that fails because one below it does gives the same reason, so the
// later call, which is for the lower step, replaces it.
void AddReason(std::vector<std::string>& reasons, const std::string& step, const std::string& reason);

// `Custom Scan (Iceberg Scan)`: a table's rows, with the columns in use and the conditions that translate.
Plan* MakeTableScan(EngineQuery query, CustomScan* untranslated, const std::vector<std::string>& not_pushed_because);

// The same with only the rows that pass a join's filter. Its child is a copy of the join's other side. Throws
// NotPushable.
Plan* MakeJoinedTableScan(EngineQuery query, const JoinFilter& filter,
                          const std::vector<std::string>& not_pushed_because);

// The same with all conditions left to PostgreSQL.
Plan* MakeUnfilteredTableScan(EngineQuery query, CustomScan* untranslated);

// `Custom Scan (Query Pushdown)` in place of `plan`, of which `block` is the translation. With `keeps_order` the rows
// come in `block.order`; if the engine cannot sort that way, a Sort goes on top. Throws NotPushable.
Plan* MakePushdown(EngineQuery& query, Plan* plan, QueryBlock block, bool keeps_order,
                   const std::vector<std::string>& not_pushed_because);

}  // namespace firn
