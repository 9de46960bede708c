#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace firn {

static_assert(std::endian::native == std::endian::little, "batches and bounds are copied as little-endian");

using Int128 = __int128;
using UInt128 = unsigned __int128;

inline constexpr int64_t kMicrosPerHour = 3'600'000'000;
inline constexpr int64_t kMicrosPerDay = 24 * kMicrosPerHour;

constexpr Int128 PowerOfTen(int exponent) {
  Int128 result = 1;
  while (exponent-- > 0) result *= 10;
  return result;
}

// Division that rounds toward minus infinity. `divisor` is positive.
template <class T>
constexpr T FloorDiv(T value, T divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

template <class T>
constexpr T FloorMod(T value, T divisor) {
  const T remainder = value % divisor;
  return remainder < 0 ? remainder + divisor : remainder;
}

template <class T>
T Load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
std::string LittleEndian(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Two's complement in `width` bytes, or in as few as hold the value when `width` is 0.
std::string BigEndian(Int128 value, int width = 0);
Int128 FromBigEndian(std::string_view bytes);

// `unscaled` / 10^`scale`, with exactly `scale` decimals.
std::string DecimalText(Int128 unscaled, int scale);

// The integer that all of `text` spells, with an optional sign. strtoll and its kin stop at the first other character,
// and would take "1e9" for 1.
std::optional<int64_t> ParseWholeNumber(std::string_view text);

// A day of the proleptic Gregorian calendar; year 0 is 1 BC.
struct CivilDate {
  int64_t year;
  int month;
  int day;
};
CivilDate CivilFromDays(int64_t days_since_1970);
int64_t DaysFromCivil(CivilDate date);

}  // namespace firn
