#pragma once

// DuckDB fails to plan some valid SQL, such as certain correlated subqueries. PostgreSQL then runs that part of the
// query. This header finds such SQL at plan time; executor/fallback.h deals with it at run time.

#include "common/error.h"
#include "postgres/pushdown/engine_plan.h"

namespace firn {

// Asks the engine to explain the plan's SQL, which reads no rows. Logs the fault if the answer is false.
bool EngineCanPlan(const EnginePlan& plan);

// Writes the fault to the server's log. The client gets the right answer, only slower, and is told nothing.
void LogFallback(const Error& fault);

}  // namespace firn
