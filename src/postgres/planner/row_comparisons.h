#pragma once

// Applications page through a table with (a, b) > (x, y). No bound can be compared with that, and the engine's own
// form of it treats NULL differently. So a scan gets it as a >= x AND (a > x OR b > y), which the same rows satisfy.

#include "postgres/pg/server.h"

namespace firn {

List* ExpandRowComparisons(List* conditions);

}  // namespace firn
