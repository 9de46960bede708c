#pragma once

// PostgreSQL counts from 2000, and Iceberg from 1970.

#include "common/numbers.h"

namespace firn {

inline constexpr int32_t kEpochShiftDays = 10'957;
inline constexpr int64_t kEpochShiftMicros = kEpochShiftDays * kMicrosPerDay;

// 200000-01-01, from 1970. Not far beyond, the hour of a timestamp no longer fits its partition's 32 bits.
inline constexpr int64_t kTimestampLimit = 72'328'972 * kMicrosPerDay;

}  // namespace firn
