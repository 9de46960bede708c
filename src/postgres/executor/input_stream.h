#pragma once

#include "postgres/client/engine_call.h"
#include "postgres/pushdown/engine_plan.h"

namespace firn {

// Runs a child plan to its end, and sends these columns of its rows as the request's next input.
void SendInput(PlanState* child, const std::vector<ColumnSpec>& columns, EngineCall& call);

}  // namespace firn
