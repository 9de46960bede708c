#pragma once

// Makes the CustomScan nodes that run a translation.

#include "postgres/pushdown/nodes.h"

namespace firn {

// `Custom Scan (Iceberg Scan)`: a table's rows, with the columns in use and the conditions that translate.
Plan* MakeTableScan(EngineQuery query, CustomScan* untranslated, const std::string& not_pushed_because);

// The same with all conditions left to PostgreSQL.
Plan* MakeUnfilteredTableScan(EngineQuery query, CustomScan* untranslated);

// `Custom Scan (Query Pushdown)` in place of `plan`, of which `block` is the translation. With `keeps_order` the rows
// come in `block.order`; if the engine cannot sort that way, a Sort goes on top. Throws NotPushable.
Plan* MakePushdown(EngineQuery& query, Plan* plan, QueryBlock block, bool keeps_order,
                   const std::string& not_pushed_because);

}  // namespace firn
