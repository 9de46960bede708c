#pragma once

// The whole process uses jemalloc. The C library's allocator leaves each thread's arena near its peak.

namespace firn::engine {

// Call it before anything uses Arrow.
void UseOneAllocator();

void ReturnFreeMemory();

}  // namespace firn::engine
