#pragma once

// The whole process uses jemalloc. The C library's allocator leaves each thread's arena near its peak.

#include <cstdint>

namespace firn::engine {

// Call it before anything uses Arrow.
void UseOneAllocator();

void ReturnFreeMemory();

// The process's memory, without the program's own pages, which the system can drop. 0 if it is not known.
int64_t PrivateBytes();

}  // namespace firn::engine
