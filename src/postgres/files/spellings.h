#pragma once

// Numbers and dates as people and spreadsheets write them. All text comes trimmed.

#include <optional>
#include <string>
#include <string_view>

namespace firn {

struct Number {
  std::string plain;     // As PostgreSQL reads it.
  int whole_digits = 0;  // Before the point, once an exponent is applied.
  int decimals = 0;      // After it, without trailing zeros.
  int significant_digits = 0;
  bool is_integer = false;  // It has neither a decimal mark nor an exponent.
  bool is_code = false;     // It has a leading zero or plus sign, which a number would lose.
};

// `decimal` is '.' or ','. The other one, a space or an apostrophe may stand between thousands.
std::optional<Number> ParseNumber(std::string_view text, char decimal);

// A number of JSON's or Parquet's, spelt so that ParseNumber does not take 1e5 for a code.
std::string WithExponentSign(std::string_view text);

// Whether the nearest value of that type has the number's digits.
bool FitsFloat(const Number& number);
bool FitsDouble(const Number& number);

// NaN and the infinities.
bool IsSpecialFloat(std::string_view text);

struct Date {
  std::string iso;
  bool has_time = false;
  bool is_midnight = true;
  int decimals = 0;  // Of the second.
  std::string zone;  // As given, or empty.
};

// With the year first, with a month's name, or with day and month in the order asked for; then maybe a time.
// A year of two digits is taken only with `short_years`, as one from 1970 to 2069.
std::optional<Date> ParseDate(std::string_view text, bool day_first, bool short_years = false);

// `text` with its fraction of a second cut to six digits, if it has more that are not zeros.
std::string WithoutNanoseconds(std::string_view text);

bool IsTimeOfDay(std::string_view text);
bool IsBooleanWord(std::string_view text);

inline constexpr std::string_view kDecimalDigits = "0123456789";

}  // namespace firn
