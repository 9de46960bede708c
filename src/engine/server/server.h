#pragma once

#include "common/descriptor.h"
#include "engine/engine.h"

namespace firn::engine {

// Creates the engine's socket. Backends can connect from then on, and wait until Serve accepts them.
Descriptor Listen();

// Gives each connection a thread. The process ends by a signal: it has nothing to save.
[[noreturn]] void Serve(Engine& engine, const Descriptor& listener);

}  // namespace firn::engine
