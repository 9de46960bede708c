#include "common/numbers.h"

#include <algorithm>
#include <charconv>
#include <chrono>

namespace firn {
namespace {

// std::chrono's years end at 32767, so dates are shifted by whole cycles of the calendar.
constexpr int64_t kYearsPerCycle = 400;
constexpr int64_t kDaysPerCycle = 146'097;

}  // namespace

std::string BigEndian(Int128 value, int width) {
  if (width == 0) {
    for (width = 1; width < 16; ++width) {
      const Int128 rest = value >> (8 * width - 1);
      if (rest == 0 || rest == -1) break;
    }
  }
  std::string bytes(width, 0);
  for (int i = width - 1; i >= 0; --i, value >>= 8) bytes[i] = static_cast<char>(value);
  return bytes;
}

Int128 FromBigEndian(std::string_view bytes) {
  UInt128 value = !bytes.empty() && (bytes[0] & 0x80) != 0 ? ~UInt128{0} : 0;
  for (const unsigned char byte : bytes) value = value << 8 | byte;
  return static_cast<Int128>(value);
}

std::string DecimalText(Int128 unscaled, int scale) {
  UInt128 rest = unscaled < 0 ? -static_cast<UInt128>(unscaled) : unscaled;
  std::string text;
  for (int digits = 0; rest != 0 || digits <= scale; ++digits, rest /= 10) {
    if (digits == scale && scale > 0) text += '.';
    text += static_cast<char>('0' + rest % 10);
  }
  if (unscaled < 0) text += '-';
  std::ranges::reverse(text);
  return text;
}

std::optional<int64_t> ParseWholeNumber(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

CivilDate CivilFromDays(int64_t days_since_1970) {
  const std::chrono::year_month_day date{
      std::chrono::sys_days{std::chrono::days{FloorMod(days_since_1970, kDaysPerCycle)}}};
  return {static_cast<int>(date.year()) + FloorDiv(days_since_1970, kDaysPerCycle) * kYearsPerCycle,
          static_cast<int>(static_cast<unsigned>(date.month())), static_cast<int>(static_cast<unsigned>(date.day()))};
}

int64_t DaysFromCivil(CivilDate date) {
  const std::chrono::year year{static_cast<int>(FloorMod(date.year, kYearsPerCycle))};
  const std::chrono::sys_days day{year / date.month / date.day};
  return day.time_since_epoch().count() + FloorDiv(date.year, kYearsPerCycle) * kDaysPerCycle;
}

}  // namespace firn
