#pragma once

#include "iceberg/values/table_design.h"
#include "postgres/pg/server.h"

namespace firn {

// Another engine's commit may change a table's schema or properties, and the relation must then match. This alters it
// with ordinary DDL, and records the field ids that the engine chose. The user must own the table, and the caller holds
// AccessExclusiveLock. Throws Error for a change that PostgreSQL cannot follow.
// With `ignores_rows`, the DDL sees no rows in files, and checking those of the new version is up to the caller.
void FollowDesign(Oid relid, const iceberg::TableDesign& before, const iceberg::TableDesign& after, bool ignores_rows);

// Whether the two differ in anything that FollowDesign would apply.
bool DesignsDiffer(const iceberg::TableDesign& before, const iceberg::TableDesign& after);

}  // namespace firn
