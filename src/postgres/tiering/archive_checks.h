#pragma once

#include <vector>

#include "postgres/tiering/obstacles.h"
#include "postgres/tiering/range_partitions.h"

namespace firn {

enum class MoveKind : uint8_t {
  kAttached,  // To or from an archive that is a partition, or is to become one.
  kToSeparate,
  kFromSeparate,
};

// Records why the user may not move the parent's rows, or the archive cannot take their place. Returns whether the
// archive is at least an Iceberg table of the user's, with the right columns.
bool FindArchiveObstacles(const RangePartitions& partitions, Oid archive, MoveKind kind, Obstacles& obstacles);
// Throws them.
void CheckArchive(const RangePartitions& partitions, Oid archive, MoveKind kind);

// Records why this partition cannot be moved to the archive and dropped.
void FindPartitionObstacles(Oid partition, Oid archive, Obstacles& obstacles);

// Throws Error unless the user may move the rows out of this heap table.
void CheckSource(Oid leaf);

// Matches columns by name. For each attribute of the archive, returns the source's attnum, or 0 for a dropped one.
// Throws Error if the names or types differ.
std::vector<AttrNumber> MatchColumns(Relation source, Relation archive);

}  // namespace firn
