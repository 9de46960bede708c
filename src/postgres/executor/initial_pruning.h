#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Gives the query the plan without the engine, if every Iceberg partition that it reads is pruned.
void AvoidEngineIfPruned(QueryDesc* query, int executor_flags);

}  // namespace firn
