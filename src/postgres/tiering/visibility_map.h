#pragma once

#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// The pages that the visibility map does not mark all-visible. Quick enough to run under the swap's locks.
std::vector<BlockNumber> PagesNotAllVisible(Relation heap);
bool HasManyPagesNotAllVisible(Relation heap);

// Vacuums the table. The transaction must have written nothing. Throws StartAgain as soon as another backend waits for
// a lock on the table or one of its indexes.
void MarkPagesVisible(Relation heap);

}  // namespace firn
