#pragma once

// What running a part of a plan may do, or do differently the second time. Each answer is false when in doubt.

#include "postgres/pg/server.h"

namespace firn {

// Whether the node itself has no effect, whatever its children and subqueries do.
bool OnlyReads(Plan* node);

// Whether a fallback may compute a node's input again after the node has read it.
bool MayRunTwice(Plan* input);

// Whether a copy of the plan, in the same statement, has no effect and gives the same rows.
bool GivesSameRowsTwice(Plan* plan);

}  // namespace firn
