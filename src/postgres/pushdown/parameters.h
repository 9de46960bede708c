#pragma once

// When a plan node starts: its parameters' values, in the forms that the engine compares and computes with.

#include <optional>
#include <vector>

#include "postgres/pushdown/engine_plan.h"

namespace firn {

// A parameter's value, or several for an array or an interval. None if it is not known, as can happen under EXPLAIN.
using ParameterValues = std::optional<std::vector<iceberg::Literal>>;

std::vector<iceberg::Literal> ConvertParameter(const ParameterSpec& spec, Oid type, Datum value, bool is_null);

}  // namespace firn
