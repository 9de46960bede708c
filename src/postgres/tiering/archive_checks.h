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

// For each attribute of the archive, the number of the source's, or 0. Throws Error that names a difference.
std::vector<AttrNumber> MatchColumns(Relation source, Relation archive);

}  // namespace firn
