#pragma once

#include "postgres/bridge/server.h"

namespace firn {

// The range table entries that are left once the executor has pruned partitions by parameters and stable functions.
// For use before it starts.
Bitmapset* UnprunedRelations(const QueryDesc* query, int executor_flags);

// Gives the query the plan without the engine, if every Iceberg partition that it reads is pruned.
void AvoidEngineIfPruned(QueryDesc* query, int executor_flags);

}  // namespace firn
