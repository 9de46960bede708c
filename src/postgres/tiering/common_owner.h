#pragma once

#include <functional>
#include <utility>

#include "postgres/tiering/range_partitions.h"

extern "C" {
#include "utils/rls.h"
}

namespace firn {

// A statement such as ATTACH PARTITION needs a role that owns both tables, and PostgreSQL evaluates both tables'
// expressions as that role. A table's owner chooses those expressions, and so could gain the role's privileges.
//
// So `work` runs as the parent's owner if that role may alter the archive, and otherwise as the caller, both under the
// restrictions of AsRole. Throws Error if either table has expressions and its owner lacks that role's
// privileges.
void AsCommonOwner(Oid parent, Oid archive, const std::function<void()>& work);

// ATTACH PARTITION evaluates the default partition's expressions too. Call this in `work` to check its owner likewise.
void CheckDefaultPartitionsOwner(const RangePartitions& partitions);

// A move must see every row. This turns row_security off until the result is destroyed, so that a query from which a
// policy would hide rows fails instead.
[[nodiscard]] inline auto DemandAllRows() {
  return AtExit([was_on = std::exchange(row_security, false)] { row_security = was_on; });
}

}  // namespace firn
