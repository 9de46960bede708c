#pragma once

// Numbers, dates and column names as people and spreadsheets write them. Callers trim numbers and dates first.
//
// PostgreSQL's input functions cannot serve to recognize these: they know no decimal comma and no thousands separator,
// and they accept as a date much that is none, such as 20260304 or "today".

#include <optional>
#include <string>
#include <string_view>

namespace firn {

struct Number {
  std::string plain;     // With a decimal point and no thousands separators.
  int whole_digits = 0;  // Before the point, once an exponent is applied.
  int decimals = 0;      // After it, without trailing zeros.
  int significant_digits = 0;
  bool is_integer = false;  // It has neither a decimal mark nor an exponent.
  bool is_code = false;     // It has a leading zero or plus sign, which a number would lose.
};

// `decimal` is '.' or ','. The other one, a space or an apostrophe may stand between thousands.
std::optional<Number> ParseNumber(std::string_view text, char decimal);

// ParseNumber refuses 1e5, which in CSV is more likely a product code. In JSON or Parquet it is known to be a number,
// and this makes it 1e+5.
std::string WithExponentSign(std::string_view text);

// Whether real, or double precision, gives back the number's digits: true for 0.1, but not for 16777217 as a real.
bool FitsFloat(const Number& number);
bool FitsDouble(const Number& number);

// NaN and the infinities.
bool IsSpecialFloat(std::string_view text);

struct Date {
  std::string iso;  // The date and any time and zone, in a form that no DateStyle changes.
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

// The name in lower case, without spaces, underscores, hyphens and dots, so that "First Name" matches first_name.
std::string NormalizedName(std::string_view name);

inline constexpr std::string_view kDecimalDigits = "0123456789";

}  // namespace firn
