#pragma once

// A change to a type changes the Iceberg schema of each table that stores it. These find such tables, in pg_depend.

#include <optional>
#include <set>

#include "postgres/pg/server.h"

namespace firn {

// The Iceberg tables that store values of `type`, also inside arrays, domains, ranges and composites.
std::set<Oid> IcebergTablesStoring(Oid type);

// IcebergTablesStoring cannot see a table or column that is not committed yet, so a concurrent ALTER TYPE would miss
// it. Call this before deriving a table's schema: whichever of the two transactions comes second then waits for the
// first.
void LockStoredTypes(TupleDesc attributes);

// Files hold an enum's labels, so renaming one would make its rows unreadable. Throws Error if a table stores `type`.
void RefuseRenamingStoredLabel(Oid type);

// Whether anything would keep the object, or one of its columns, from being dropped.
bool HasDependents(Oid catalog, Oid object, int part);

// Also finds a constraint that this command has made.
std::optional<FormData_pg_constraint> FindConstraint(Oid constraint);

}  // namespace firn
