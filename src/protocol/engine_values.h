#pragma once

// The forms that PostgreSQL's values have inside the engine, where DuckDB has no type with their meaning.

#include <array>
#include <cstdint>
#include <limits>
#include <string>

#include "common/numbers.h"

namespace firn::protocol {

// DuckDB's infinities, and their negatives. No stored value reaches them.
inline constexpr int32_t kInfiniteDate = std::numeric_limits<int32_t>::max();
inline constexpr int64_t kInfiniteTimestamp = std::numeric_limits<int64_t>::max();

// A numeric that no DECIMAL holds exactly, with its number of decimals, is a BLOB. It has a 16-bit scale, and then the
// unscaled value in 8 or 16 bytes; or the scale kNumericAsText, and then PostgreSQL's text.
inline constexpr int16_t kNumericAsText = -1;
inline constexpr int kMaxPackedScale = 38;

inline std::string_view PackNumeric(Int128 unscaled, int scale, std::array<char, 18>& space) {
  const auto short_scale = static_cast<int16_t>(scale);
  std::memcpy(space.data(), &short_scale, sizeof short_scale);
  std::memcpy(space.data() + sizeof short_scale, &unscaled, sizeof unscaled);
  return {space.data(),
          sizeof short_scale + (unscaled == static_cast<int64_t>(unscaled) ? sizeof(int64_t) : sizeof(Int128))};
}

inline Int128 UnpackNumeric(std::string_view packed) {
  return packed.size() == 10 ? Load<int64_t>(packed.data() + 2) : Load<Int128>(packed.data() + 2);
}

// A time zone is a BLOB of these, in order, from PostgreSQL's own rules. The first starts before all time.
// From kZoneRepeatsAt on, the last 400 years repeat.
struct ZonePeriod {
  int64_t start_seconds;
  int64_t offset_seconds;
};
inline constexpr int64_t kZoneRepeatsAt = 16'725'225'600;  // The year 2500.

// A collation's letter case is a BLOB of these, in order of code point, for every one that matters.
struct CaseEntry {
  enum class Role : uint8_t { kOther, kCased, kIgnorable };  // Around a sigma, if that has a final form.

  uint32_t code_point;
  Role role;
  uint8_t length;
  std::array<char, 10> replacement;
};

enum class TimeField : uint8_t {
  kMicrosecond,
  kMillisecond,
  kSecond,
  kMinute,
  kHour,
  kDay,
  kWeek,
  kMonth,
  kQuarter,
  kYear,
  kDecade,
  kCentury,
  kMillennium,
  kDayOfWeek,
  kIsoDayOfWeek,
  kDayOfYear,
  kIsoYear,
  kEpoch,
};

}  // namespace firn::protocol
