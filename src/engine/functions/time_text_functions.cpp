// Dates and timestamps as text: to_char, and casts under a DateStyle of ISO.

#include <array>
#include <cctype>
#include <charconv>

#include "common/numbers.h"
#include "engine/functions/calendar.h"
#include "engine/functions/registry.h"

namespace firn::engine {
namespace {

using protocol::FormatPart;

constexpr std::array<std::string_view, 12> kMonthNames = {"January",   "February", "March",    "April",
                                                          "May",       "June",     "July",     "August",
                                                          "September", "October",  "November", "December"};
constexpr std::array<std::string_view, 7> kDayNames = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                                       "Thursday", "Friday", "Saturday"};

// Empty, and valid until the thread's next call.
std::string& TextSpace() {
  thread_local std::string space;
  space.clear();
  return space;
}

void AppendNumber(std::string& text, int64_t number, int width) {
  std::array<char, 20> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  text.append(std::max<ptrdiff_t>(width - (end - digits.begin()), 0), '0').append(digits.cbegin(), end);
}

void AppendName(std::string& text, std::string_view name, const FormatPart& part) {
  if (part.width == protocol::kShortName) name = name.substr(0, part.width);
  for (const char letter : name) {
    const int upper = part.letters == FormatPart::Case::kUpper ? std::toupper(letter) : letter;
    text += static_cast<char>(part.letters == FormatPart::Case::kLower ? std::tolower(letter) : upper);
  }
  text.append(std::max<ptrdiff_t>(part.width - std::ssize(name), 0), ' ');
}

int64_t NumberOf(Int128 local, FormatPart::Field field) {
  using Field = FormatPart::Field;
  using enum protocol::TimeField;
  switch (field) {
    case Field::kYear:
      return std::abs(Extract(local, kYear));
    case Field::kYearOfCentury:
      return std::abs(Extract(local, kYear)) % 100;
    case Field::kIsoYear:
      return std::abs(Extract(local, kIsoYear));
    case Field::kQuarter:
      return Extract(local, kQuarter);
    case Field::kMonth:
      return Extract(local, kMonth);
    case Field::kIsoWeek:
      return Extract(local, kWeek);
    case Field::kDayOfYear:
      return Extract(local, kDayOfYear);
    case Field::kDay:
      return Extract(local, kDay);
    case Field::kDayOfWeek:
      return Extract(local, kDayOfWeek) + 1;
    case Field::kIsoDayOfWeek:
      return Extract(local, kIsoDayOfWeek);
    case Field::kHour:
      return Extract(local, kHour);
    case Field::kHourOfClock:
      return (Extract(local, kHour) + 11) % 12 + 1;
    case Field::kMinute:
      return Extract(local, kMinute);
    case Field::kSecond:
      return Extract(local, kMicrosecond) / kMicrosPerSecond;
    case Field::kMillisecond:
      return Extract(local, kMicrosecond) % kMicrosPerSecond / 1000;
    default:  // kMicrosecond.
      return Extract(local, kMicrosecond) % kMicrosPerSecond;
  }
}

std::string_view Format(Int128 local, std::string_view format) {
  using Field = FormatPart::Field;
  std::string& text = TextSpace();
  for (; !format.empty(); format.remove_prefix(sizeof(FormatPart))) {
    const auto part = Load<FormatPart>(format.data());
    if (part.field == Field::kByte) {
      text += part.byte;
    } else if (part.field == Field::kMonthName) {
      AppendName(text, kMonthNames.at(NumberOf(local, Field::kMonth) - 1), part);
    } else if (part.field == Field::kDayName) {
      AppendName(text, kDayNames.at(NumberOf(local, Field::kDayOfWeek) - 1), part);
    } else if (part.field == Field::kMeridiem) {
      AppendName(text, NumberOf(local, Field::kHour) < 12 ? "AM" : "PM", part);
    } else {
      AppendNumber(text, NumberOf(local, part.field), part.width);
    }
  }
  return text;
}

// Hours, minutes and seconds. The last two are left out if they are zero, unless `is_whole`.
void AppendClock(std::string& text, int64_t seconds, bool is_whole) {
  AppendNumber(text, seconds / 3600, 2);
  if (is_whole || seconds % 3600 != 0) AppendNumber(text += ':', seconds / 60 % 60, 2);
  if (is_whole || seconds % 60 != 0) AppendNumber(text += ':', seconds % 60, 2);
}

// `time` and `offset` are in microseconds.
std::string_view IsoText(int64_t day, std::optional<int64_t> time, std::optional<int64_t> offset) {
  const CivilDate date = CivilFromDays(day);
  std::string& text = TextSpace();
  AppendNumber(text, date.year > 0 ? date.year : 1 - date.year, 4);
  AppendNumber(text += '-', date.month, 2);
  AppendNumber(text += '-', date.day, 2);
  if (time) AppendClock(text += ' ', *time / kMicrosPerSecond, /*is_whole=*/true);
  if (time && *time % kMicrosPerSecond != 0) {
    AppendNumber(text += '.', *time % kMicrosPerSecond, 6);
    text.erase(text.find_last_not_of('0') + 1);
  }
  if (offset) AppendClock(text += *offset < 0 ? '-' : '+', std::abs(*offset) / kMicrosPerSecond, /*is_whole=*/false);
  return date.year > 0 ? text : text += " BC";
}

std::string_view InfinityText(int64_t value) { return value < 0 ? "-infinity" : "infinity"; }

}  // namespace

void AddTimeTexts(Registry& registry) {
  registry.Add("pg_to_char", [](int64_t timestamp, Blob format, Blob zone) -> std::optional<std::string_view> {
    if (std::abs(timestamp) == protocol::kInfiniteTimestamp) return std::nullopt;
    return Format(Int128{timestamp} + Zone(zone.bytes).OffsetAt(timestamp), format.bytes);
  });
  registry.Add("pg_date_text", [](int32_t date) {
    return std::abs(date) == protocol::kInfiniteDate ? InfinityText(date) : IsoText(date, std::nullopt, std::nullopt);
  });
  registry.Add("pg_timestamp_text", [](int64_t timestamp, Blob zone) {
    if (std::abs(timestamp) == protocol::kInfiniteTimestamp) return InfinityText(timestamp);
    const int64_t offset = Zone(zone.bytes).OffsetAt(timestamp);
    const int64_t time = FloorMod(timestamp, kMicrosPerDay) + offset;
    return IsoText(FloorDiv(timestamp, kMicrosPerDay) + FloorDiv(time, kMicrosPerDay), FloorMod(time, kMicrosPerDay),
                   zone.bytes.empty() ? std::nullopt : std::optional(offset));
  });
}

}  // namespace firn::engine
