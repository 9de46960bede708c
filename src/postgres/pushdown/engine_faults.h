#pragma once

// DuckDB cannot plan all valid SQL. PostgreSQL then runs that part of the query: see also executor/fallback.h.

#include "common/error.h"
#include "postgres/pushdown/engine_plan.h"

namespace firn {

// Whether DuckDB takes the plan's SQL. Nothing is read.
bool EngineCanPlan(const EnginePlan& plan);

// Puts the fault into the server's log, where it is the only sign that a query ran slowly for a reason.
void LogFallback(const Error& fault);

}  // namespace firn
