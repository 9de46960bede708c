#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "common/error.h"

namespace firn::engine {

// PostgreSQL's temp_file_limit, for all temporary files of one request together. May be shared between threads.
class SpillQuota {
 public:
  explicit SpillQuota(std::optional<int64_t> limit_bytes) : limit_bytes_(limit_bytes) {}

  // Call it before a file grows. Throws Error, and then has charged nothing.
  void Charge(int64_t bytes) {
    const int64_t used = used_bytes_ += bytes;
    if (!limit_bytes_ || used <= *limit_bytes_) return;
    used_bytes_ -= bytes;
    throw Error(sqlstate::kConfigurationLimitExceeded,
                "temporary file size exceeds \"temp_file_limit\" (" + std::to_string(*limit_bytes_ >> 10) + "kB)", {},
                "Raise temp_file_limit, or raise firn.memory_limit so that the engine spills less.");
  }
  void Refund(int64_t bytes) { used_bytes_ -= bytes; }

 private:
  const std::optional<int64_t> limit_bytes_;
  std::atomic<int64_t> used_bytes_ = 0;
};

}  // namespace firn::engine
