#pragma once

#include "postgres/pg/server.h"

namespace firn {

// VACUUM empties an index's pages, but never gives them back. So this rebuilds, with REINDEX CONCURRENTLY, each index
// of the table that is mostly empty. Call it outside any transaction, after a VACUUM.
void RebuildBloatedIndexes(Oid relid);

}  // namespace firn
