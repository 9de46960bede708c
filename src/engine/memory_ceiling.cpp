#include "engine/memory_ceiling.h"

#include <jemalloc/jemalloc.h>
#include <algorithm>
#include <atomic>
#include <format>

#include "common/process_memory.h"

#pragma weak mallctl  // Builds with a sanitizer do not link jemalloc.

namespace firn::engine {
namespace {

constexpr size_t kAlwaysAllowedBytes = 3 << 20;

std::atomic<int64_t> process_limit_bytes = 0;

}  // namespace

void SetProcessMemoryLimit(int64_t bytes) { process_limit_bytes = bytes; }

bool ProcessHasRoom(int64_t bytes, int64_t percent) {
  if (mallctl == nullptr) return true;  // A sanitizer's own memory would be counted.
  static const ProcessMemory process("self");
  const auto fits = [&] { return process.Now().private_bytes + bytes <= process_limit_bytes / 100 * percent; };
  if (fits()) return true;
  ReturnFreeMemory();
  return fits();
}

bool MayAllocate(size_t bytes, int copies) {
  return bytes <= kAlwaysAllowedBytes || ProcessHasRoom(static_cast<int64_t>(bytes) * copies, kCeilingPercent);
}

void CheckMayAllocate(size_t bytes, int copies) {
  if (!MayAllocate(bytes, copies)) throw OutOfMemory(std::format("It needed {} MB more.", bytes * copies >> 20));
}

void ReturnFreeMemory() {
  static const std::string kPurge = std::format("arena.{}.purge", MALLCTL_ARENAS_ALL);
  if (mallctl != nullptr) mallctl(kPurge.c_str(), nullptr, nullptr, nullptr, 0);
}

Error OutOfMemory(std::string detail) {
  return {sqlstate::kOutOfMemory, "the engine ran out of memory", std::move(detail), "Raise firn.memory_limit."};
}

}  // namespace firn::engine
