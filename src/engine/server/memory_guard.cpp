#include "engine/server/memory_guard.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/process_memory.h"
#include "engine/server/allocator.h"

namespace firn::engine {
namespace {

constexpr auto kBusyInterval = std::chrono::milliseconds(5);
constexpr auto kIdleInterval = std::chrono::milliseconds(50);

// What DuckDB has to do without.
int64_t Shortfall(Engine& engine, const ProcessMemory& process) {
  const int64_t limit = engine.memory_limit();
  const int64_t mark = limit - limit / 10;  // The rest is for what comes between two looks.
  if (process.Now().private_bytes < mark - limit / 10) return 0;
  ReturnFreeMemory();
  const int64_t others = process.Now().private_bytes - engine.database.UsedMemory();
  // Small queries keep running, whoever has the memory.
  return std::clamp<int64_t>(engine.QueryBudget() + others - mark, 0, engine.QueryBudget() / 2);
}

}  // namespace

void StartMemoryGuard(Engine& engine) {
  std::thread([&engine] {
    const ProcessMemory process("self");
    while (true) {
      engine.database.WithholdMemory(Shortfall(engine, process));
      std::this_thread::sleep_for(engine.active_jobs > 0 ? kBusyInterval : kIdleInterval);
    }
  }).detach();
}

}  // namespace firn::engine
