#pragma once

#include "postgres/tiering/range_partitions.h"

namespace firn {

// Late rows are those before `to` in the default partition.
int64_t CountLateRows(const RangePartitions& partitions, int64_t to);

// Returns how many it moved. It leaves a row that somebody is changing, since waiting for that could deadlock.
int64_t MoveLateRows(const RangePartitions& partitions, int64_t to, Oid archive);

}  // namespace firn
