#pragma once

// Writes the data and delete files that replace or amend existing data files, for commits, compaction and table copies.

#include <vector>

#include "engine/job.h"
#include "engine/scan/scan_source.h"

namespace firn::engine {

// Copies the live rows of `files` to new files with `schema`, `spec` and the table's sort order. In format version 3
// the rows keep their row lineage. If `moves` is given, it is set to where each row went.
std::vector<iceberg::DataFile> RewriteFiles(Job& job, const iceberg::TableMetadata& table,
                                            const iceberg::Schema& schema, const iceberg::PartitionSpec& spec,
                                            std::vector<ScanFile> files, SharedMoves* moves = nullptr);

// Sets `moves` to where each row went.
protocol::SortRowsRequest::Reply SortRows(Job& job, const protocol::SortRowsRequest& request, SharedMoves& moves);

// One file that lists all deleted rows of `file`: position deletes, or in version 3 a deletion vector.
iceberg::DataFile WriteDeletes(Job& job, const iceberg::TableMetadata& table, const ScanFile& file);

}  // namespace firn::engine
