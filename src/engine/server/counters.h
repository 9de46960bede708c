#pragma once

#include "engine/engine.h"

namespace firn::engine {

// Brings protocol::kCountersFile up to date. A failure only leaves it stale.
void PublishCounters(Engine& engine);

}  // namespace firn::engine
