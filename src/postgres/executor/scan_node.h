#pragma once

// The two plan nodes that run an EnginePlan. They differ in name, and in whether their slot is a table's row.

#include "postgres/pg/server.h"

namespace firn {

void RegisterScanNodes();

// Call it once the executor has started. See direct_insert.h.
void OfferDirectInsert(QueryDesc* query);

}  // namespace firn
