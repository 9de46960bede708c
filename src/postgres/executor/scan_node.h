#pragma once

// The two plan nodes that run an EnginePlan. They differ in name, and in whether their slot is a table's row.

#include "postgres/bridge/server.h"

namespace firn {

extern const CustomScanMethods kTableScanMethods;
extern const CustomScanMethods kQueryPushdownMethods;

}  // namespace firn
