#pragma once

// The forms that PostgreSQL's values have inside the engine, where DuckDB has no type with their meaning.

#include <array>
#include <cstdint>
#include <limits>
#include <string>

#include "common/numbers.h"
#include "protocol/wire.h"

namespace firn::protocol {

// DuckDB's infinities, and their negatives. No stored value reaches them.
inline constexpr int32_t kInfiniteDate = std::numeric_limits<int32_t>::max();
inline constexpr int64_t kInfiniteTimestamp = std::numeric_limits<int64_t>::max();

// A numeric whose value and display scale no DuckDB DECIMAL can hold is a BLOB: a 16-bit scale followed by the unscaled
// value in 8 or 16 bytes, or else the scale kNumericAsText followed by PostgreSQL's text form.
inline constexpr int16_t kNumericAsText = -1;
inline constexpr int kMaxPackedScale = 38;

inline std::string_view PackNumeric(Int128 unscaled, int scale, std::array<char, 18>& space) {
  const auto short_scale = static_cast<int16_t>(scale);
  std::memcpy(space.data(), &short_scale, sizeof short_scale);
  std::memcpy(space.data() + sizeof short_scale, &unscaled, sizeof unscaled);
  const bool fits_64_bits = unscaled == static_cast<int64_t>(unscaled);
  return {space.data(), sizeof short_scale + (fits_64_bits ? sizeof(int64_t) : sizeof(Int128))};
}

inline Int128 UnpackNumeric(std::string_view packed) {
  return packed.size() == 10 ? Load<int64_t>(packed.data() + 2) : Load<Int128>(packed.data() + 2);
}

// A time zone is a BLOB of ZonePeriods in order of time, built from PostgreSQL's own time zone rules. The first period
// starts before any timestamp. From kZoneRepeatsAt on, the last 400 years repeat.
struct ZonePeriod {
  int64_t start_seconds;
  int64_t offset_seconds;
};
inline constexpr int64_t kZoneRepeatsAt = 16'725'225'600;  // The year 2500.

// A collation's case mapping, as for lower() and upper(), is a BLOB of CaseEntries in order of code point.
struct CaseEntry {
  // Unicode's Cased and Case_Ignorable properties. They decide whether a sigma ends a word, and so takes its final
  // form.
  enum class Role : uint8_t { kOther, kCased, kIgnorable };

  uint32_t code_point;
  Role role;
  uint8_t length;
  std::array<char, 10> replacement;
};

// A linguistic collation is a BLOB of this, encoded. The engine compares text with the library that the server uses.
struct Collation {
  std::string icu_library;  // Its path. Empty for a collation of the C library's.
  std::string version;      // Of ICU's collator, or of the C library.
  std::string locale;
  std::string icu_rules;

  FIRN_FIELDS(icu_library, version, locale, icu_rules)
};

// A format of to_char() is a BLOB of these. A character that stands for itself is one for each of its bytes.
struct FormatPart {
  enum class Field : uint8_t {
    kByte,
    kYear,
    kYearOfCentury,
    kIsoYear,
    kQuarter,
    kMonth,
    kIsoWeek,
    kDayOfYear,
    kDay,
    kDayOfWeek,
    kIsoDayOfWeek,
    kHour,
    kHourOfClock,
    kMinute,
    kSecond,
    kMillisecond,
    kMicrosecond,
    kMonthName,
    kDayName,
    kMeridiem,
  };
  enum class Case : uint8_t { kInitial, kUpper, kLower };

  Field field = Field::kByte;
  uint8_t width = 0;  // A number is padded with zeros, and a name with spaces. kShortName cuts a name instead.
  Case letters = Case::kInitial;
  char byte = 0;
};
inline constexpr uint8_t kShortName = 3;

// The units of extract() and date_trunc().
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
