#pragma once

// The plan nodes that run a translation.

#include "postgres/pushdown/nodes.h"

namespace firn {

// `Custom Scan (Iceberg Scan)`: a table's rows, with the columns in use and the conditions that translate.
Plan* MakeTableScan(EngineQuery query, CustomScan* raw, const std::string& not_pushed_because);

// The same with all conditions left to PostgreSQL.
Plan* MakeUnfilteredTableScan(EngineQuery query, CustomScan* raw);

// `Custom Scan (Query Pushdown)` in place of `plan`, whose translation `block` is. With `keeps_order` it gives the
// block's order, by a Sort above it if need be. Throws NotPushable.
Plan* MakePushdown(EngineQuery& query, Plan* plan, Block block, bool keeps_order,
                   const std::string& not_pushed_because);

}  // namespace firn
