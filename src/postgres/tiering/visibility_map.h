#pragma once

#include <vector>

#include "postgres/bridge/server.h"

namespace firn {

// Vacuums `heap` unless nearly all of its pages are known to be all-visible. Returns false if it stopped to let DDL go
// first; the caller, who holds the lock that VACUUM takes, must then abort its transaction.
[[nodiscard]] bool MarkPagesVisible(Relation heap);

// The pages that are not known to be all-visible. Quick enough to run under the swap's lock.
std::vector<BlockNumber> DoubtfulPages(Relation heap);

}  // namespace firn
