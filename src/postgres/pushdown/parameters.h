#pragma once

// When a plan node starts: from the values of its parameters to the request that the engine gets.

#include <optional>
#include <vector>

#include "postgres/pushdown/engine_plan.h"
#include "postgres/table/layout.h"

namespace firn {

// A parameter's value, or several for an array or an interval. None if it is not known, as can happen under EXPLAIN.
using ParameterValues = std::optional<std::vector<iceberg::Literal>>;

std::vector<iceberg::Literal> ConvertParameter(const ParameterSpec& spec, Oid type, Datum value, bool is_null);

// The plan's request with its parameters filled in. The caller must still set each scan's `view`: the table's version
// and this transaction's changes.
protocol::QueryRequest BindPlan(const EnginePlan& plan, const std::vector<SharedLayout>& layouts,
                                const std::vector<ParameterValues>& values);

iceberg::Schema InputSchema(const std::vector<ColumnSpec>& columns);

}  // namespace firn
