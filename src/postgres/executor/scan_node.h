#pragma once

// The executor's callbacks for our two CustomScan nodes. Both run an EnginePlan: the slot of an Iceberg Scan is a row
// of its table, and that of a Query Pushdown has the columns of custom_scan_tlist.

#include "postgres/pg/server.h"

namespace firn {

void RegisterScanNodes();

// Call it once the executor has started. See direct_insert.h.
void OfferDirectInsert(QueryDesc* query);

}  // namespace firn
