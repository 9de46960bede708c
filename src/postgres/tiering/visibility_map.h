#pragma once

#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// The pages that are not known to be all-visible. Quick enough to run under the swap's lock.
std::vector<BlockNumber> DoubtfulPages(Relation heap);
bool HasManyDoubtfulPages(Relation heap);

// Vacuums it, in a transaction that has written nothing. Throws StartAgain as soon as somebody waits for it.
void MarkPagesVisible(Relation heap);

}  // namespace firn
