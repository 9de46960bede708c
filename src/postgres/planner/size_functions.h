#pragma once

// pg_relation_size, pg_table_size and pg_total_relation_size measure a relation's files in the data directory, and
// never ask the access method. They would miss an Iceberg table's data, so the planner hook redirects their calls.

#include "postgres/pg/server.h"

namespace firn {

bool IsSizeFunction(const FuncExpr* call);

// Makes it a call of firn.relation_size, which calls the original and adds the bytes of an Iceberg table.
void RedirectSizeFunction(FuncExpr* call);

}  // namespace firn
