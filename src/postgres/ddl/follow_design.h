#pragma once

#include "iceberg/values/table_design.h"
#include "postgres/pg/server.h"

namespace firn {

// Makes a relation follow the design that another engine gave its table, by ordinary DDL in the user's name, and
// records that engine's field ids. The caller holds the exclusive lock. Throws Error for a change that it cannot
// follow.
void FollowDesign(Oid relid, const iceberg::TableDesign& before, const iceberg::TableDesign& after);

bool NeedsFollowing(const iceberg::TableDesign& before, const iceberg::TableDesign& after);

}  // namespace firn
