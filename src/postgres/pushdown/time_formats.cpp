#include "postgres/pushdown/time_formats.h"

#include <map>

#include <algorithm>
#include "common/numbers.h"
#include "common/text.h"
#include "protocol/engine_values.h"

namespace firn {
namespace {

using protocol::FormatPart;
// In reverse order, so that a pattern comes before the shorter ones that it starts with. None for one that the engine
// lacks. Most of those need no entry: they have a letter that starts no pattern of this table.
using TimePatterns = std::map<std::string, std::optional<FormatPart>, std::greater<>>;

const TimePatterns& KnownTimePatterns() {
  static const TimePatterns patterns = [] {
    using enum FormatPart::Field;
    using enum FormatPart::Case;
    constexpr uint8_t kLongestName = 9;
    TimePatterns all = {{"YYYY", {{kYear, 4}}},
                        {"YY", {{kYearOfCentury, 2}}},
                        {"IYYY", {{kIsoYear, 4}}},
                        {"Q", {{kQuarter, 0}}},
                        {"MM", {{kMonth, 2}}},
                        {"IW", {{kIsoWeek, 2}}},
                        {"DDD", {{kDayOfYear, 3}}},
                        {"DD", {{kDay, 2}}},
                        {"D", {{kDayOfWeek, 0}}},
                        {"ID", {{kIsoDayOfWeek, 0}}},
                        {"HH24", {{kHour, 2}}},
                        {"HH12", {{kHourOfClock, 2}}},
                        {"HH", {{kHourOfClock, 2}}},
                        {"MI", {{kMinute, 2}}},
                        {"SS", {{kSecond, 2}}},
                        {"MS", {{kMillisecond, 3}}},
                        {"US", {{kMicrosecond, 6}}},
                        {"AM", {{kMeridiem, 0, kUpper}}},
                        {"PM", {{kMeridiem, 0, kUpper}}},
                        {"MONTH", {{kMonthName, kLongestName, kUpper}}},
                        {"MON", {{kMonthName, protocol::kShortName, kUpper}}},
                        {"DAY", {{kDayName, kLongestName, kUpper}}},
                        {"DY", {{kDayName, protocol::kShortName, kUpper}}},
                        {"IDDD", std::nullopt},
                        {"SSSS", std::nullopt}};
    for (auto [upper, part] : TimePatterns(all)) {
      if (part) part->letters = kLower;
      all[AsciiLower(upper)] = part;
      if (!part || (part->field != kMonthName && part->field != kDayName)) continue;
      part->letters = kInitial;
      all[upper[0] + AsciiLower(upper.substr(1))] = part;
    }
    return all;
  }();
  return patterns;
}

// The prefix FM drops a pattern's padding, but not that of a second's fraction.
FormatPart WithoutPadding(FormatPart part) {
  using enum FormatPart::Field;
  const bool is_short_name = (part.field == kMonthName || part.field == kDayName) && part.width == protocol::kShortName;
  if (!is_short_name && part.field != kMillisecond && part.field != kMicrosecond) part.width = 0;
  return part;
}

}  // namespace

std::optional<std::string> TranslateTimeFormat(std::string_view format) {
  std::string parts;
  for (bool is_quoted = false; !format.empty();) {
    const char first = format[0];
    if (first == '\\') return std::nullopt;
    if (first == '"' || is_quoted || !((first >= 'A' && first <= 'Z') || (first >= 'a' && first <= 'z'))) {
      is_quoted ^= first == '"';
      if (first != '"') parts += LittleEndian(FormatPart{.byte = first});
      format.remove_prefix(1);
      continue;
    }
    const bool is_unpadded = format.starts_with("FM") || format.starts_with("fm");
    if (is_unpadded) format.remove_prefix(2);
    const TimePatterns& patterns = KnownTimePatterns();
    const auto found =
        std::ranges::find_if(patterns, [&](const auto& entry) { return format.starts_with(entry.first); });
    const std::optional<FormatPart> part = found != patterns.end() ? found->second : std::nullopt;
    if (!part) return std::nullopt;
    parts += LittleEndian(is_unpadded ? WithoutPadding(*part) : *part);
    format.remove_prefix(found->first.size());
  }
  return parts.empty() ? std::nullopt : std::optional(parts);
}

}  // namespace firn
