#pragma once

#include "engine/engine.h"

namespace firn::engine {

// Holds the process's own memory to the limit. The budgets miss what the allocator has not returned, and what
// DuckDB does not count. So a thread watches the real figure, and takes the difference out of DuckDB's budget.
void StartMemoryGuard(Engine& engine);

}  // namespace firn::engine
