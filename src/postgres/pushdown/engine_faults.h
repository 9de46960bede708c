#pragma once

// DuckDB fails to plan some valid SQL, such as certain correlated subqueries. PostgreSQL then runs that part of the
// query. This header finds such SQL at plan time; executor/fallback.h deals with it at run time.

#include "common/error.h"
#include "postgres/pushdown/engine_plan.h"

namespace firn {

// Asks the engine to explain the plan's SQL, which reads no rows. Logs the fault if the answer is false.
bool EngineCanPlan(const EnginePlan& plan, List* parameters);

// Whether PostgreSQL's plan may succeed after this error of the engine's. Its sorts, joins and groups spill one row at
// a time, so they also serve a query for which the engine has too little memory.
bool AllowsFallback(const Error& error);

// Writes the fault to the server's log. The client gets the right answer, only slower, and is told nothing.
void LogFallback(const Error& fault);

}  // namespace firn
