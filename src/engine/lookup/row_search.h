#pragma once

#include "engine/lookup/paged_file.h"

namespace firn::engine {

// A condition of a LookupRequest, and its column.
struct KeyCondition {
  const iceberg::Predicate* test;
  const iceberg::Field* column;
};

// The positions of the rows that meet all conditions, ascending. It narrows them down by the bounds of row groups, by
// their bloom filters and by the bounds of pages, and decodes only the pages that are left. Returns nothing if those
// are so many that DuckDB's threads would be quicker, or if it cannot read the file.
std::optional<std::vector<uint64_t>> SearchRows(PagedFile& file, const std::vector<KeyCondition>& conditions);

}  // namespace firn::engine
