#pragma once

// Brings an archived range back to heap. As in the other direction (archive_run.h), the rows are copied while others
// read and write, and only the swap holds exclusive locks: it deletes the rows from the archive and attaches the new
// partition. There is no catching up here: if the range changed during the copy, the copy is made again.

#include "postgres/tiering/range_partitions.h"

namespace firn {

// Moves the archive's rows in [from, to) into a new heap partition, and returns its OID.
// The caller has called LockMoves, and should hold no lock on either table.
Oid RestorePartition(Oid parent, Oid archive, int64_t from, int64_t to);

}  // namespace firn
