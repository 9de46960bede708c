#pragma once

#include "engine/scan/scan_source.h"

namespace firn::engine {

// At most how many different values a column of integers or dates has in a scan, by the bounds of its files. Nothing
// for other types, or if no file has bounds. It is only for planning, so a file without bounds is passed over.
std::optional<uint64_t> EstimateDistinctValues(const ScanSource& source, const iceberg::Field& column);

}  // namespace firn::engine
