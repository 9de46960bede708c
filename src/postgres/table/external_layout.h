#pragma once

#include "postgres/table/layout.h"

namespace firn {

// Columns are matched to the table's present schema by field id. One whose field was dropped reads as NULL.
// Throws Error if a column's type does not hold its field's values.
SharedLayout DeriveExternalLayout(Relation relation);

}  // namespace firn
