#include "postgres/types/decimal.h"

#include <algorithm>
#include <array>

// A numeric is a 16-bit header, in its long form a 16-bit weight, and base-10000 digits. The first digit is
// multiplied by 10000^weight. pg_upgrade keeps this form stable.

namespace firn {
namespace {

constexpr uint16_t kFormMask = 0xC000;
constexpr uint16_t kLongNegative = 0x4000;
constexpr uint16_t kShortForm = 0x8000;
constexpr uint16_t kSpecialForm = 0xC000;
constexpr uint16_t kNan = 0xC000;
constexpr uint16_t kMinusInfinity = 0xF000;
constexpr uint16_t kLongScaleMask = 0x3FFF;
constexpr uint16_t kShortNegative = 0x2000;
constexpr int kShortScaleShift = 7;
constexpr uint16_t kShortWeightMask = 0x7F;  // Seven bits with a sign.
constexpr int kBase = 10'000;

constexpr auto kPowers = [] {
  std::array<Int128, 39> powers{};
  for (size_t i = 0; i < powers.size(); ++i) powers[i] = PowerOfTen(static_cast<int>(i));
  return powers;
}();

// Adds `digit` * 10^`exponent`; false if the sum then has more than `precision` digits.
bool AddDigit(ScaledNumeric& result, int digit, int exponent, int precision) {
  if (digit == 0) return true;
  if (exponent >= 0) {
    if (exponent >= precision || digit >= kPowers[precision - exponent]) return false;
    result.magnitude += digit * kPowers[exponent];
  } else if (exponent >= -4) {
    const auto unit = static_cast<int>(kPowers[-exponent]);
    result.magnitude += digit / unit;
    result.inexact = digit % unit != 0;
    result.rounds_up = digit % unit * 2 >= unit;
  } else {
    result.inexact = true;
  }
  return result.magnitude < kPowers[precision];
}

// Divides `rest` by `divisor`, and returns the remainder. A 128-bit division is slow, and seldom needed.
int TakeDigits(UInt128& rest, int divisor) {
  const UInt128 quotient = rest >> 64 == 0 ? static_cast<uint64_t>(rest) / divisor : rest / divisor;
  const auto last_digits = static_cast<int>(rest - quotient * divisor);
  rest = quotient;
  return last_digits;
}

}  // namespace

ScaledNumeric ScaleNumeric(Datum numeric, int precision, int scale) {
  const varlena* value = PG_DETOAST_DATUM_PACKED(numeric);
  const char* next = VARDATA_ANY(value);
  const char* const end = next + VARSIZE_ANY_EXHDR(value);
  const auto take = [&] {
    const auto word = Load<uint16_t>(next);
    next += sizeof(uint16_t);
    return word;
  };

  ScaledNumeric result;
  const uint16_t header = take();
  if ((header & kFormMask) == kSpecialForm) {
    return {header == kNan ? ScaledNumeric::Size::kNan : ScaledNumeric::Size::kTooLarge, header == kMinusInfinity};
  }
  const bool is_short = (header & kFormMask) == kShortForm;
  result.negative = (header & (is_short ? kShortNegative : kLongNegative)) != 0;
  result.display_scale = is_short ? header >> kShortScaleShift & 0x3F : header & kLongScaleMask;
  const int weight = is_short ? ((header & kShortWeightMask) ^ 64) - 64 : static_cast<int16_t>(take());
  for (int exponent = 4 * weight + scale; next < end; exponent -= 4) {
    if (AddDigit(result, take(), exponent, precision)) continue;
    result.size = ScaledNumeric::Size::kTooLarge;
    break;
  }
  return result;
}

Datum MakeNumeric(Int128 unscaled, int scale, bool trim) {
  std::array<int16_t, 12> digits{};  // Filled from the end.
  size_t first = digits.size();
  UInt128 rest = unscaled < 0 ? -static_cast<UInt128>(unscaled) : unscaled;
  if (const int partial = scale % 4; partial != 0) {
    digits[--first] = static_cast<int16_t>(TakeDigits(rest, static_cast<int>(kPowers[partial])) * kPowers[4 - partial]);
  }
  while (rest != 0) digits[--first] = static_cast<int16_t>(TakeDigits(rest, kBase));

  const int fraction_digits = (scale + 3) / 4;
  size_t end = digits.size();
  while (first < end && digits[first] == 0) ++first;
  while (first < end && digits[end - 1] == 0) --end;
  const int weight = first == end ? 0 : static_cast<int>(digits.size() - first) - fraction_digits - 1;
  if (trim) {
    scale = first == end ? 0 : std::max(4 * (static_cast<int>(end - first) - weight - 1), 0);
    for (int last = scale > 0 ? digits[end - 1] : 1; last % 10 == 0; last /= 10) --scale;
  }

  const uint16_t header =
      kShortForm | (unscaled < 0 ? kShortNegative : 0) | scale << kShortScaleShift | (weight & kShortWeightMask);
  const size_t digit_bytes = (end - first) * sizeof(int16_t);
  auto* result = static_cast<char*>(palloc(VARHDRSZ + sizeof header + digit_bytes));
  SET_VARSIZE(result, VARHDRSZ + sizeof header + digit_bytes);
  std::memcpy(result + VARHDRSZ, &header, sizeof header);
  std::memcpy(result + VARHDRSZ + sizeof header, digits.data() + first, digit_bytes);
  return PointerGetDatum(result);
}

}  // namespace firn
