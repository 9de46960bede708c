#pragma once

#include "postgres/pg/server.h"

// Subscribers must get nothing of a move. That leaves them right only if they know the rows by a name that the move
// does not change: that of the parent of an attached archive.
namespace firn {

// Throws Error if a publication has the archive, or for an attached one the parent's partitions, under their own names.
void CheckMoveIsUnseen(Oid parent, Oid archive, bool is_attached);

// A change to a partition is logged with that partition's replica identity. This gives a new one that of the parent, or
// else of its other partitions. The caller holds AccessExclusiveLock on the parent.
void CopyReplicaIdentity(Oid parent, Oid partition);

}  // namespace firn
