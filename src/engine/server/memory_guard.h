#pragma once

// Keeps the engine's real memory within firn.memory_limit.
//
// The budgets in engine.h miss free pages that the allocator has not returned to the system, and whatever DuckDB
// allocates without counting it. So a thread polls the process's private memory. Near the limit it has the allocator
// return free pages, and takes any remaining excess out of DuckDB's budget, which makes queries spill sooner.
//
// For that, the whole process allocates through one jemalloc. The C library's malloc would leave each thread's arena
// near its peak size.

#include "engine/engine.h"

namespace firn::engine {

// Makes Arrow use malloc instead of its own allocator. Call it before anything uses Arrow.
void UseOneAllocator();

// Starts the polling thread, which runs for as long as the process.
void StartMemoryGuard(Engine& engine);

}  // namespace firn::engine
