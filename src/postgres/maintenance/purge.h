#pragma once

// firn.purge: after a DELETE, the rows are still in data files, in older snapshots, in the bounds that manifests keep,
// and in the disk cache, until the retention has passed. This removes them now. docs/erasing.md has the user's view.

#include "postgres/pg/server.h"

namespace firn {

// For a procedure that may commit, after SPI_connect_ext. Reports what it has removed, or throws Error that names what
// stopped it. What is done by then stays done.
void PurgeTable(Oid relid);

}  // namespace firn
