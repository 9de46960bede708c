#pragma once

// Which tables a change to something else concerns.

#include <set>

#include "postgres/bridge/server.h"

namespace firn {

// The Iceberg tables that store values of `type`, also inside arrays, domains, ranges and composites.
std::set<Oid> IcebergTablesStoring(Oid type);

// Files hold an enum's labels, so renaming one would make its rows unreadable. Throws Error if a table stores `type`.
void RefuseRenamingStoredLabel(Oid type);

// Also for a constraint that this command has made. InvalidOid for a domain's.
Oid TableOfConstraint(Oid constraint);

}  // namespace firn
