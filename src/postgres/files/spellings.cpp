#include "postgres/files/spellings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <format>
#include <limits>

#include "common/text.h"
#include "postgres/pg/server.h"

namespace firn {
namespace {

// Takes pieces off the front of a text.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest(text) {}

  bool Take(std::string_view word) {
    const bool found = rest.starts_with(word);
    if (found) rest.remove_prefix(word.size());
    return found;
  }

  std::string_view TakeAny(std::initializer_list<std::string_view> words) {
    const auto* found = std::ranges::find_if(words, [this](std::string_view word) { return Take(word); });
    return found == words.end() ? "" : *found;
  }

  std::string_view Digits() {
    return While([](char c) { return c >= '0' && c <= '9'; });
  }
  std::string_view Letters() {
    return While([](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); });
  }

  std::string_view rest;

 private:
  std::string_view While(const auto& test) {
    const std::string_view taken = rest.substr(0, std::ranges::find_if_not(rest, test) - rest.begin());
    rest.remove_prefix(taken.size());
    return taken;
  }
};

// -1 unless there are one to four digits.
int SmallNumber(std::string_view digits) {
  int value = -1;
  if (digits.size() <= 4) std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

// From 1 to 12 for an English name or at least its first three letters, and otherwise -1.
int MonthNamed(std::string_view word) {
  static constexpr std::array<std::string_view, 12> kMonths = {"january",   "february", "march",    "april",
                                                               "may",       "june",     "july",     "august",
                                                               "september", "october",  "november", "december"};
  if (word.size() < 3 || word.size() > 9) return -1;
  const std::string lower = AsciiLower(word);
  const auto* found = std::ranges::find_if(kMonths, [&](std::string_view month) { return month.starts_with(lower); });
  return found == kMonths.end() ? -1 : static_cast<int>(found - kMonths.begin()) + 1;
}

// Reads the rest of `in` as a time with an optional zone, and adds it to `date`. Returns false if it is none.
bool ReadTime(Scanner& in, Date& date) {
  int hour = SmallNumber(in.Digits());
  const std::string_view minute = in.Take(":") ? in.Digits() : "";
  const std::string_view second = in.Take(":") ? in.Digits() : "00";
  std::string_view fraction = in.TakeAny({".", ","}).empty() ? "" : in.Digits();
  fraction = fraction.substr(0, fraction.find_last_not_of('0') + 1);
  in.Take(" ");
  if (const std::string_view half = in.TakeAny({"AM", "PM", "am", "pm"}); !half.empty()) {
    if (hour < 1 || hour > 12) return false;
    hour = hour % 12 + (half == "PM" || half == "pm" ? 12 : 0);
    in.Take(" ");
  }
  if (hour < 0 || hour > 23 || minute.size() != 2 || minute > "59" || second.size() != 2 || second > "59" ||
      fraction.size() > 6) {
    return false;
  }
  date.has_time = true;
  date.is_midnight = hour == 0 && minute == "00" && second == "00" && fraction.empty();
  date.decimals = static_cast<int>(fraction.size());
  date.zone = in.rest;
  date.iso += std::format(" {:02}:{}:{}{}{}{}", hour, minute, second, fraction.empty() ? "" : ".", fraction, date.zone);
  if (in.rest.empty() || in.rest == "Z" || in.rest == "UTC" || in.rest == "GMT") return true;
  if (in.TakeAny({"+", "-"}).empty() || SmallNumber(in.Digits()) < 0) return false;
  if (in.Take(":") && in.Digits().size() != 2) return false;
  return in.rest.empty();
}

std::string SignificantDigits(std::string_view plain) {
  std::string digits(plain.substr(0, plain.find('e')));
  std::erase_if(digits, [](char c) { return c == '-' || c == '.'; });
  digits.erase(0, digits.find_first_not_of('0'));
  return digits.erase(digits.find_last_not_of('0') + 1);
}

template <class Float>
bool Fits(const Number& number) {
  using Limits = std::numeric_limits<Float>;
  if (number.significant_digits <= Limits::digits10 && number.decimals < -Limits::min_exponent10) return true;
  Float value = 0;
  std::from_chars(number.plain.data(), number.plain.data() + number.plain.size(), value);
  // Writers print the fewest digits that tell the value from its neighbours, or a fixed number of them.
  const std::string digits = SignificantDigits(number.plain);
  return digits == SignificantDigits(std::format("{}", value)) ||
         digits == SignificantDigits(std::format("{:.{}e}", value, number.significant_digits - 1));
}

}  // namespace

std::optional<Number> ParseNumber(std::string_view text, char decimal) {
  Scanner in(text);
  const std::string_view sign = in.TakeAny({"-", "+", "\u2212"});
  std::string digits(in.Digits());
  std::string_view separator;
  if (!digits.empty() && digits.size() <= 3 && digits[0] != '0') {
    separator = in.TakeAny({decimal == '.' ? "," : ".", " ", "\u00a0", "\u202f", "'"});
    for (bool more = !separator.empty(); more; more = in.Take(separator)) {
      const std::string_view group = in.Digits();
      if (group.size() != 3) return std::nullopt;
      digits += group;
    }
  }
  const bool has_mark = in.Take({&decimal, 1});
  const std::string_view fraction = has_mark ? in.Digits() : "";
  if ((has_mark ? fraction : digits).empty()) return std::nullopt;
  const bool has_exponent = !in.TakeAny({"e", "E"}).empty();
  const std::string_view exponent_sign = has_exponent ? in.TakeAny({"+", "-"}) : "";
  const int magnitude = has_exponent ? SmallNumber(in.Digits()) : 0;
  // 123 456 and 12E3 are more likely a telephone number and a code.
  const bool is_doubtful = !has_mark && (separator == " " || (has_exponent && exponent_sign.empty()));
  if (!in.rest.empty() || magnitude < 0 || is_doubtful) return std::nullopt;

  const int exponent = exponent_sign == "-" ? -magnitude : magnitude;
  Number number{.plain = (sign.empty() || sign == "+" ? "" : "-") + digits,
                .is_integer = !has_mark && !has_exponent,
                .is_code = sign == "+" || (digits.size() > 1 && digits[0] == '0')};
  if (has_mark) number.plain.append(".").append(fraction);
  if (has_exponent) number.plain += std::format("e{}", exponent);
  const int point = static_cast<int>(digits.size()) + exponent;
  digits += fraction;
  if (const size_t first = digits.find_first_not_of('0'); first != std::string::npos) {
    const int end = static_cast<int>(digits.find_last_not_of('0')) + 1;
    number.whole_digits = std::max(point - static_cast<int>(first), 0);
    number.decimals = std::max(end - point, 0);
    number.significant_digits = end - static_cast<int>(first);
  }
  return number;
}

std::string WithExponentSign(std::string_view text) {
  std::string plain(text);
  const size_t mark = plain.find_first_of("eE");
  if (mark != std::string::npos && plain.find_first_of("+-", mark) == std::string::npos) plain.insert(mark + 1, "+");
  return plain;
}

bool FitsFloat(const Number& number) { return Fits<float>(number); }
bool FitsDouble(const Number& number) { return Fits<double>(number); }

bool IsSpecialFloat(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const std::string word = text.size() <= 8 ? AsciiLower(text) : "";
  return word == "nan" || word == "inf" || word == "infinity";
}

std::optional<Date> ParseDate(std::string_view text, bool day_first, bool short_years) {
  Scanner in(text);
  std::array<std::string_view, 3> parts;
  std::array<std::string_view, 2> separators;
  int named = -1;  // Which part is the name of a month.
  for (int i = 0; i < 3; ++i) {
    parts.at(i) = in.Digits();
    if (parts.at(i).empty()) {
      parts.at(i) = in.Letters();
      if (named >= 0 || i == 2 || MonthNamed(parts.at(i)) < 0) return std::nullopt;
      named = i;
    }
    if (i == 2) break;
    separators.at(i) = in.TakeAny({"-", "/", ". ", ".", ", ", " "});
    if (separators.at(i).empty()) return std::nullopt;
  }
  if (named < 0 && (separators[0] != separators[1] || separators[0].ends_with(' '))) return std::nullopt;

  const bool year_first = parts[0].size() == 4 && named != 0;
  size_t month_at = year_first || day_first ? 1 : 0;
  if (named >= 0) month_at = named;
  const std::string_view year_text = parts[year_first ? 0 : 2];
  const std::string_view day_text = parts.at(year_first ? 2 : 1 - month_at);
  int year = SmallNumber(year_text);
  if (short_years && year_text.size() == 2) year += year < 70 ? 2000 : 1900;
  const int month = named >= 0 ? MonthNamed(parts.at(month_at)) : SmallNumber(parts.at(month_at));
  const int day = SmallNumber(day_text);
  if ((year_text.size() != 4 && year < 1900) || year < 1 || month < 1 || month > 12 || day_text.size() > 2 ||
      !(std::chrono::year(year) / month / day).ok()) {
    return std::nullopt;
  }
  Date date{std::format("{:04}-{:02}-{:02}", year, month, day)};
  const bool is_whole = in.rest.empty() || (!in.TakeAny({"T", ", ", " "}).empty() && ReadTime(in, date));
  return is_whole ? std::optional(date) : std::nullopt;
}

std::string WithoutNanoseconds(std::string_view text) {
  const size_t mark = text.find_last_of(".,");
  if (mark == std::string_view::npos) return std::string(text);
  const std::string_view fraction = Scanner(text.substr(mark + 1)).Digits();
  if (fraction.find_first_not_of('0', 6) == std::string_view::npos) return std::string(text);
  return std::string(text).erase(mark + 7, fraction.size() - 6);
}

// 12:30 alone may as well be a duration or a score.
bool IsTimeOfDay(std::string_view text) {
  Scanner in(text);
  Date time;
  return std::ranges::count(text, ':') == 2 && text.find(',') == std::string_view::npos && ReadTime(in, time) &&
         time.zone.empty();
}

bool IsBooleanWord(std::string_view text) {
  return text.size() <= 5 && (AsciiLower(text) == "true" || AsciiLower(text) == "false");
}

std::string NormalizedName(std::string_view name) {
  std::string normalized;
  for (name = Trimmed(name); !name.empty();) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(name.data());
    const size_t length = pg_utf_mblen(bytes);
    if (length > name.size() || !pg_utf8_islegal(bytes, static_cast<int>(length))) return normalized.append(name);
    if (std::string_view(" _-.").find(name[0]) == std::string_view::npos) {
      const pg_wchar lower = unicode_lowercase_simple(utf8_to_unicode(bytes));
      std::array<unsigned char, 4> utf8{};
      normalized.append(reinterpret_cast<char*>(unicode_to_utf8(lower, utf8.data())), unicode_utf8len(lower));
    }
    name.remove_prefix(length);
  }
  return normalized;
}

}  // namespace firn
