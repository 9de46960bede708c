#include "engine/server/allocator.h"

#include <jemalloc/jemalloc.h>
#include <cstdlib>
#include <format>

#pragma weak mallctl  // Builds with a sanitizer have none.

// Freed pages stay for a few seconds, so that the next query need not fault them in. There is a thread for each
// connection, so their caches are small.
[[gnu::visibility("default")]] const char* malloc_conf = "background_thread:true,dirty_decay_ms:5000,tcache_max:4096";

namespace firn::engine {

void UseOneAllocator() { setenv("ARROW_DEFAULT_MEMORY_POOL", "system", /*replace=*/1); }

void ReturnFreeMemory() {
  static const std::string kPurge = std::format("arena.{}.purge", MALLCTL_ARENAS_ALL);
  if (mallctl != nullptr) mallctl(kPurge.c_str(), nullptr, nullptr, nullptr, 0);
}

}  // namespace firn::engine
