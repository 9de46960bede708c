#pragma once

#include <vector>

#include "engine/lookup/paged_file.h"

namespace firn::engine {

// Removes from `groups` the row groups whose bloom filter shows that the leaf has none of `values`.
void KeepGroupsThatMayHave(PagedFile& file, Leaf leaf, const LeafSummary& summary,
                           const std::vector<iceberg::Literal>& values, std::vector<size_t>& groups);

}  // namespace firn::engine
