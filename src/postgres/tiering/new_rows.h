#pragma once

#include "postgres/tiering/range_partitions.h"

namespace firn {

// Whether the archive's newest version may have a row from `from` to before `to` that the version `since` lacked.
// It reads only the files that are new.
bool HasNewRows(Oid archive, const std::string& since, const RangeKey& key, int64_t from, int64_t to);

}  // namespace firn
