#include "engine/server/memory_guard.h"

#include <jemalloc/jemalloc.h>
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "common/process_memory.h"
#include "engine/memory_ceiling.h"

// jemalloc's options. Freed pages are kept for five seconds, so that the next query need not fault them in again. The
// per-thread caches are small, because there is a thread for each connection.
[[gnu::visibility("default")]] const char* malloc_conf = "background_thread:true,dirty_decay_ms:5000,tcache_max:4096";

namespace firn::engine {
namespace {

constexpr auto kBusyInterval = std::chrono::milliseconds(5);
constexpr auto kIdleInterval = std::chrono::milliseconds(50);

// How much to take from DuckDB's budget, so that the process stays within the limit even if DuckDB uses all the rest.
int64_t MemoryToWithhold(Engine& engine, const ProcessMemory& process) {
  const int64_t limit = engine.memory_limit();
  const int64_t target = limit - limit / 10;  // The last tenth is for what is allocated between two polls.
  if (process.Now().private_bytes < target - limit / 10) return 0;
  ReturnFreeMemory();
  const int64_t outside_duckdb = process.Now().private_bytes - engine.database.UsedMemory();
  // DuckDB keeps at least half of its budget, so that small queries still run when something else holds the memory.
  return std::clamp<int64_t>(engine.QueryBudget() + outside_duckdb - target, 0, engine.QueryBudget() / 2);
}

}  // namespace

void UseOneAllocator() { setenv("ARROW_DEFAULT_MEMORY_POOL", "system", /*replace=*/1); }

void StartMemoryGuard(Engine& engine) {
  std::thread([&engine] {
    const ProcessMemory process("self");
    while (true) {
      engine.database.WithholdMemory(MemoryToWithhold(engine, process));
      std::this_thread::sleep_for(engine.active_jobs > 0 ? kBusyInterval : kIdleInterval);
    }
  }).detach();
}

}  // namespace firn::engine
