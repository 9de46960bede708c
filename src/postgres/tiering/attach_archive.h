#pragma once

#include "postgres/tiering/range_partitions.h"

namespace firn {

// Makes the archive the parent's partition for all values before `to`. If it is attached already, only its bound is
// raised, and it is not read. The caller holds the swap's locks, and has moved such rows out of every other partition.
void AttachArchive(Oid parent, Oid archive, int64_t to);

// These prepare an archive for its first attachment, before the swap's locks are taken. Call them in AsCommonOwner.

// ATTACH PARTITION requires the parent's CHECK constraints on the archive. Adds the validated ones, which scans it.
void CopyValidChecks(Oid parent, Oid archive);
// Throws Error if the archive has a row whose partition column is NULL, or not before `to`.
void CheckArchiveEndsBy(const RangeKey& key, Oid archive, int64_t to);

// Whether a row of the archive has its partition column in [from, to). Call it as a role that owns the archive.
bool HasRowsBetween(const RangeKey& key, Oid archive, int64_t from, int64_t to);

}  // namespace firn
