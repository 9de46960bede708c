#pragma once

#include "postgres/tiering/archive_rows.h"
#include "postgres/tiering/range_partitions.h"

namespace firn {

// A row that arrives after its partition was archived and dropped may land in the default partition. Late rows are the
// default partition's rows whose partition column is before `to`.
int64_t CountLateRows(const RangePartitions& partitions, int64_t to);

// Returns how many it moved. Skips a row that another transaction is changing, since waiting for it could deadlock.
int64_t MoveLateRows(const RangePartitions& partitions, int64_t to, Oid archive, KeyCheck keys);

// Throws Error if a foreign key keeps the late rows from moving.
void CheckLateRows(const RangePartitions& partitions, int64_t to, Oid archive);

}  // namespace firn
