#pragma once

// ATTACH PARTITION builds each index of the parent that the new partition lacks, and for a unique one reads all its
// rows, under the swap's locks. So an archive gets them earlier. Its first files then have their bloom filters too.
//
// These functions lock both tables for reading, and compare indexes in AsCommonOwner.

#include "postgres/pg/server.h"

namespace firn {

bool LacksParentsIndexes(Oid parent, Oid archive);

// Builds those that it lacks, with their constraints. The caller has AccessExclusiveLock on the archive, and this
// transaction has altered no other Iceberg table.
void CopyIndexes(Oid parent, Oid archive);

// Whether each unique index of the archive is also a valid one of the parent. Such a key includes the partition column,
// so rows of different ranges cannot collide.
bool HasOnlyParentsKeys(Oid parent, Oid archive);

}  // namespace firn
