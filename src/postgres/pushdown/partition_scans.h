#pragma once

// Each scan that DuckDB plans and runs costs a millisecond or more, whatever it reads, and a table may have thousands
// of partitions. Their scans mostly differ in nothing but the table, so one scan in the SQL can read the files of them
// all.

#include "postgres/pushdown/engine_query.h"

namespace firn {

// For two children of one Append, each a scan or a Sort of one. Whether the translation of `first` is right for
// `other` too, if it reads that table's files.
bool ScansAlike(const EngineQuery& query, Plan* first, Plan* other);

// Has the scan with that number also read the table of `other`.
void AddToScan(EngineQuery& query, size_t scan, Plan* other);

}  // namespace firn
