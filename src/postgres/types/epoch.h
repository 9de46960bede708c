#pragma once

// PostgreSQL counts from 2000, and Iceberg from 1970.

#include "common/numbers.h"

namespace firn {

inline constexpr int32_t kEpochShiftDays = 10'957;
inline constexpr int64_t kEpochShiftMicros = kEpochShiftDays * kMicrosPerDay;

// 294000-01-01, from 1970. Not far beyond, microseconds no longer fit 64 bits.
inline constexpr int64_t kTimestampLimit = 106'661'767 * kMicrosPerDay;

}  // namespace firn
