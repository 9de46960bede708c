#pragma once

#include "postgres/tiering/range_partitions.h"

namespace firn {

// Moves the archive's rows from `from` to before `to` into a new heap partition, and returns that.
// The caller has called LockMoves, and should hold no lock on either table.
Oid RestorePartition(Oid parent, Oid archive, int64_t from, int64_t to);

}  // namespace firn
