#pragma once

// What the column bounds and counts in manifests spare a scan, beyond pruning by its conditions. All of these want the
// files' deletes applied.

#include "engine/scan/scan_source.h"

namespace firn::engine {

// Whether the file's metadata gives each of the scan's summaries exactly.
bool HasSummaries(const ScanFile& file, const protocol::TableScan& scan);

// The value of each of the scan's summaries over `files`, which have them.
std::vector<protocol::Parameter> Summarize(const std::vector<ScanFile>& files, const protocol::TableScan& scan);

// Removes the files that can hold none of the scan's first rows, and returns how many those were. The likeliest of the
// others come first, so that DuckDB soon knows which rows it may skip.
int64_t KeepFilesWithFirstRows(std::vector<ScanFile>& files, const protocol::TableScan& scan);

}  // namespace firn::engine
