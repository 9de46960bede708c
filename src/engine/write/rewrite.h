#pragma once

// New files made from existing ones.

#include <vector>

#include "engine/job.h"
#include "engine/scan/scan_source.h"

namespace firn::engine {

// The live rows of `files`, in the table's present schema and sort order, with their row lineage.
std::vector<iceberg::DataFile> RewriteFiles(Job& job, const iceberg::TableMetadata& table,
                                            const iceberg::Schema& schema, const iceberg::PartitionSpec& spec,
                                            std::vector<ScanFile> files);

// One file that lists all deleted rows of `file`: position deletes, or in version 3 a deletion vector.
iceberg::DataFile WriteDeletes(Job& job, const iceberg::TableMetadata& table, const ScanFile& file);

}  // namespace firn::engine
