#pragma once

// The last line of defence for firn.memory_limit. No budget counts the strings that a function computes, or the copies
// of one huge value, and they can grow by gigabytes between two polls of the memory guard. So before each large
// allocation the process's real memory is checked, and the request that would take it too far is the one that fails.

#include <cstdint>
#include <string>

#include "common/error.h"

namespace firn::engine {

// How far the process may go, in percent of the limit.
inline constexpr int64_t kCeilingPercent = 110;

void SetProcessMemoryLimit(int64_t bytes);

// Whether the process's private memory stays within `percent` of the limit if it grows by `bytes`.
bool ProcessHasRoom(int64_t bytes, int64_t percent);

// Whether `copies` allocations of `bytes` stay under the ceiling. Small ones always pass, so that a small query runs
// whatever else holds the memory.
bool MayAllocate(size_t bytes, int copies = 1);
// The same, but throws Error if not.
void CheckMayAllocate(size_t bytes, int copies = 1);

// Has the allocator give its free pages back to the system.
void ReturnFreeMemory();

Error OutOfMemory(std::string detail);

}  // namespace firn::engine
