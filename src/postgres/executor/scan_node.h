#pragma once

// The two plan nodes that run an EnginePlan. They differ in name, and in whether their slot is a table's row.

#include "postgres/bridge/server.h"

namespace firn {

extern const CustomScanMethods kTableScanMethods;
extern const CustomScanMethods kQueryPushdownMethods;

// A scan as PostgreSQL plans it, before one of those two takes its place.
extern const CustomScanMethods kRawScanMethods;

// Call it once the executor has started. See direct_insert.h.
void OfferDirectInsert(QueryDesc* query);

}  // namespace firn
