#pragma once

#include "engine/engine.h"

namespace firn::engine {

// For the end of a request: bounds DuckDB's caches and updates protocol::kCountersFile.
void KeepHouse(Engine& engine);

}  // namespace firn::engine
