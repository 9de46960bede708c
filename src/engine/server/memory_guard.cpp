#include "engine/server/memory_guard.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "engine/server/allocator.h"

namespace firn::engine {
namespace {

constexpr auto kCloseWatch = std::chrono::milliseconds(5);
constexpr auto kLooseWatch = std::chrono::milliseconds(50);

// What DuckDB has to do without.
int64_t Shortfall(Engine& engine) {
  const int64_t limit = engine.memory_limit();
  const int64_t mark = limit - limit / 10;  // The rest is for what comes between two looks.
  if (PrivateBytes() < mark - limit / 10) return 0;
  ReturnFreeMemory();
  const int64_t others = PrivateBytes() - engine.database.UsedMemory();
  // Small queries keep running, whoever has the memory.
  return std::clamp<int64_t>(engine.QueryBudget() + others - mark, 0, engine.QueryBudget() / 2);
}

}  // namespace

void StartMemoryGuard(Engine& engine) {
  std::thread([&engine] {
    while (true) {
      engine.database.WithholdMemory(Shortfall(engine));
      std::this_thread::sleep_for(engine.active_jobs > 0 ? kCloseWatch : kLooseWatch);
    }
  }).detach();
}

}  // namespace firn::engine
