#pragma once

#include "engine/engine.h"
#include "engine/server/channel.h"
#include "engine/server/hang_up_watcher.h"

namespace firn::engine {

// Answers one connection's requests until it closes or one fails.
void RunSession(Engine& engine, HangUpWatcher& watcher, Channel channel) noexcept;

}  // namespace firn::engine
