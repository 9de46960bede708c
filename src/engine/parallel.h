#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "storage/current_keyring.h"

namespace firn::engine {

// Calls `work(i)` for each i below `count`, on up to `threads` threads. The first failure stops the rest and is thrown.
void ParallelFor(size_t count, size_t threads, const auto& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    try {
      while (true) {
        const size_t i = next++;
        if (i >= count) break;
        work(i);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;  // Their destructors wait.
  for (size_t i = 1; i < std::min(count, threads); ++i)
    helpers.push_back(std::async(std::launch::async, storage::WithCurrentKeyring(drain)));
  drain();
  for (std::future<void>& helper : helpers) helper.get();
}

// For work that mostly waits on a store.
inline constexpr size_t kIoThreads = 8;

}  // namespace firn::engine
