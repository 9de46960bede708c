#pragma once

#include <vector>

#include "postgres/tiering/range_partitions.h"

namespace firn {

// Throws Error unless the user may move the parent's rows to the archive, and the archive can take their place.
void CheckArchive(const RangePartitions& partitions, Oid archive, bool attaches);

// Throws Error unless the user may move the rows out of this heap table.
void CheckSource(Oid leaf);

// Throws Error if a foreign key refers to the table.
void CheckNotReferenced(Oid table);

// Matches columns by name. For each attribute of the archive, returns the source's attnum, or 0 for a dropped one.
// Throws Error if the names or types differ.
std::vector<AttrNumber> MatchColumns(Relation source, Relation archive);

}  // namespace firn
