#pragma once

#include "postgres/pg/server.h"

namespace firn {

// pg_table_size and its kin look at a relation's file, and never ask the access method.
bool IsSizeFunction(const FuncExpr* call);

// Makes it a call of ours, which adds the bytes of an Iceberg table.
void RedirectSizeFunction(FuncExpr* call);

}  // namespace firn
