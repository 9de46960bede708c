#include "engine/server/allocator.h"

#include <fcntl.h>
#include <jemalloc/jemalloc.h>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <format>

#include "common/descriptor.h"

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

int64_t PrivateBytes() {
  static const Descriptor statm(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  std::array<char, 256> text{};
  long resident = 0;
  long shared = 0;
  const bool is_known = pread(statm.get(), text.data(), text.size() - 1, 0) > 0 &&
                        std::sscanf(text.data(), "%*d %ld %ld", &resident, &shared) == 2;
  return is_known ? (resident - shared) * sysconf(_SC_PAGESIZE) : 0;
}

}  // namespace firn::engine
