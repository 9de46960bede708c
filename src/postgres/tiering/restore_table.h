#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Brings the archived rows of a table that is tiered in place back into its heap, in short transactions, and makes it a
// heap table again. Each row moves as if it were updated: through its anchor, with a tombstone, and with a mark that
// leads those who have read it to its new place. Returns how many there were.
//
// The table must have no policy. It is for a procedure that may commit, after SPI_connect_ext(SPI_OPT_NONATOMIC).
int64_t RestoreTable(Oid relid);

}  // namespace firn
