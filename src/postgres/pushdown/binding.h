#pragma once

// When a plan node starts: from its plan and its parameters' values to the request that the engine gets.

#include "postgres/pushdown/parameters.h"
#include "postgres/table/layout.h"

namespace firn {

// The plan's request with its parameters filled in. The caller must still set each scan's `view`: the table's version
// and this transaction's changes.
protocol::QueryRequest BindPlan(const EnginePlan& plan, const std::vector<SharedLayout>& layouts,
                                const std::vector<ParameterValues>& values);

iceberg::Schema InputSchema(const std::vector<ColumnSpec>& columns);

}  // namespace firn
