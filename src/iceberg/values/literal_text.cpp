#include "iceberg/values/literal_text.h"

#include <algorithm>

#include "common/numbers.h"
#include "common/text.h"

namespace firn::iceberg {
namespace {

constexpr int64_t kMicrosPerSecond = 1'000'000;

// Parses text from left to right. A mismatch does not stop it but is remembered, so callers check MatchedAll once, at
// the end.
class LiteralScanner {
 public:
  explicit LiteralScanner(std::string_view text) : rest_(text) {}

  bool MatchedAll() const { return matches_ && rest_.empty(); }

  // The unscaled value.
  Int128 Decimal(int scale) {
    const int sign = Sign();
    const std::string_view whole = Digits();
    const std::string_view fraction = Take(".") ? Digits() : "";
    Require(!whole.empty() || !fraction.empty());
    int64_t exponent = 0;
    if (Take("Ee")) {
      exponent = Sign();
      exponent *= Number(1, 4, 9999);
    }
    return sign * Shifted(std::string(whole).append(fraction), exponent + scale - std::ssize(fraction));
  }

  // In days from 1970.
  int64_t Date() {
    CivilDate date{Sign()};
    date.year *= Number(3, 7, 9'999'999);  // DateText writes the year -1 as "-001".
    Require(Take("-"));
    date.month = static_cast<int>(Number(2, 2, 12));
    Require(Take("-"));
    date.day = static_cast<int>(Number(2, 2, 31));
    if (!Require(date.month > 0)) return 0;
    const int64_t days = DaysFromCivil(date);
    Require(CivilFromDays(days).day == date.day && days >= INT32_MIN && days <= INT32_MAX);
    return days;
  }

  // In microseconds. The seconds may be left out.
  int64_t Time() {
    int64_t minutes = Number(2, 2, 23) * 60;
    Require(Take(":"));
    minutes += Number(2, 2, 59);
    if (!Take(":")) return minutes * 60 * kMicrosPerSecond;
    const int64_t seconds = minutes * 60 + Number(2, 2, 59);
    const std::string_view fraction = Take(".") ? Digits() : "0";
    Require(!fraction.empty());
    return seconds * kMicrosPerSecond + static_cast<int64_t>(Shifted(std::string(fraction), 6 - std::ssize(fraction)));
  }

  // In microseconds from 1970. The specification allows no offset but +00:00, yet another one names an instant too.
  int64_t Timestamp(bool has_zone) {
    Int128 micros = Int128{Date()} * kMicrosPerDay;
    Require(Take("T "));
    micros += Time();
    if (!Take("Z") && !rest_.empty()) {
      Require(rest_.starts_with('+') || rest_.starts_with('-'));
      int64_t offset = Sign();
      offset *= Time();
      Require(has_zone || offset == 0);
      micros -= offset;
    }
    Require(micros >= INT64_MIN && micros <= INT64_MAX);
    return static_cast<int64_t>(micros);
  }

 private:
  bool Require(bool condition) {
    matches_ = matches_ && condition;
    return condition;
  }

  // Takes the next character if it is one of `choices`.
  bool Take(std::string_view choices) {
    if (rest_.empty() || choices.find(rest_[0]) == std::string_view::npos) return false;
    rest_.remove_prefix(1);
    return true;
  }

  int Sign() { return !Take("+") && Take("-") ? -1 : 1; }

  std::string_view Digits() {
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    rest_.remove_prefix(digits.size());
    return digits;
  }

  int64_t Number(size_t fewest_digits, size_t most_digits, int64_t largest) {
    const std::string_view digits = Digits();
    const int64_t number = ParseWholeNumber(digits).value_or(0);
    return Require(digits.size() >= fewest_digits && digits.size() <= most_digits && number <= largest) ? number : 0;
  }

  // `digits` times 10^`exponent`, which must be a whole number.
  Int128 Shifted(std::string digits, int64_t exponent) {
    for (; exponent < 0 && !digits.empty(); ++exponent) {
      Require(digits.back() == '0');
      digits.pop_back();
    }
    digits.append(std::max<int64_t>(exponent, 0), '0');
    Int128 value = 0;
    for (const char digit : digits) {
      const bool overflows =
          __builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, digit - '0', &value);
      if (!Require(!overflows)) return 0;
    }
    return value;
  }

  std::string_view rest_;
  bool matches_ = true;
};

std::optional<Literal> ParseUuid(std::string digits) {
  std::erase(digits, '-');
  return digits.size() == 32 ? std::optional<Literal>(FromHex(digits)) : std::nullopt;
}

}  // namespace

std::optional<Literal> ParseLiteralText(const Type& type, std::string_view text) {
  LiteralScanner scanner(text);
  const auto if_matched = [&](Literal value) {
    return scanner.MatchedAll() ? std::optional(std::move(value)) : std::nullopt;
  };
  switch (type.kind) {
    case Kind::kDecimal:
      return if_matched(scanner.Decimal(type.scale));
    case Kind::kDate:
      return if_matched(scanner.Date());
    case Kind::kTime:
      return if_matched(scanner.Time());
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return if_matched(scanner.Timestamp(/*has_zone=*/type.kind == Kind::kTimestampTz));
    case Kind::kUuid:
      return ParseUuid(std::string(text));
    case Kind::kBinary:
      return FromHex(text);
    default:
      return std::string(text);
  }
}

}  // namespace firn::iceberg
