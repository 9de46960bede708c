#include <algorithm>
#include <array>
#include <format>

#include "common/text.h"
#include "postgres/files/convert.h"
#include "postgres/files/spellings.h"

extern "C" {
#include "utils/datetime.h"
}

namespace firn {
namespace {

// All that DecodeDateTime or DecodeTimeOnly finds in a text, including the fields that the column's type would drop.
struct Parts {
  int decimals() const {
    int count = MAX_TIMESTAMP_PRECISION;
    for (fsec_t rest = micros; count > 0 && rest % 10 == 0; rest /= 10) --count;
    return count;
  }
  int second_of_day() const { return fields.tm_hour * SECS_PER_HOUR + fields.tm_min * SECS_PER_MINUTE + fields.tm_sec; }

  pg_tm fields{};
  fsec_t micros = 0;
  int offset = 0;
};

// PostgreSQL's decoders read the globals DateOrder and session_timezone, so those are set for the call. For a type
// without a zone the session's is UTC, so that an offset other than 0 can only have come from the text.
std::optional<Parts> Decode(decltype(DecodeDateTime) decode, const std::string& text, int order, bool has_zone) {
  static pg_tz* const utc = Pg(pg_tzset_offset, 0L);
  const AtExit restore([saved_order = DateOrder, saved_zone = session_timezone] {
    DateOrder = saved_order;
    session_timezone = saved_zone;
  });
  DateOrder = order;
  if (!has_zone) session_timezone = utc;
  std::array<char, MAXDATELEN + MAXDATEFIELDS> buffer{};
  std::array<char*, MAXDATEFIELDS> fields{};
  std::array<int, MAXDATEFIELDS> types{};
  int count = 0;
  int kind = 0;
  DateTimeErrorExtra extra{};
  Parts parts;
  const bool is_valid = Pg([&] {
    return ParseDateTime(text.c_str(), buffer.data(), buffer.size(), fields.data(), types.data(), MAXDATEFIELDS,
                         &count) == 0 &&
           decode(fields.data(), types.data(), count, &kind, &parts.fields, &parts.micros, &parts.offset, &extra) == 0;
  });
  return is_valid && (kind == DTK_DATE || kind == DTK_TIME) ? std::optional(parts) : std::nullopt;
}

// For the spellings that PostgreSQL knows and ParseDate does not. `order` stands in for the session's DateStyle.
std::optional<Date> DecodeDate(const std::string& text, int order, bool has_zone) {
  std::optional<Parts> parts = Decode(DecodeDateTime, text, order, has_zone);
  if (!parts) return std::nullopt;
  std::array<char, MAXDATELEN + 1> iso{};
  parts->fields.tm_isdst = 0;  // If negative, it keeps the offset from being printed.
  EncodeDateTime(&parts->fields, parts->micros, has_zone, parts->offset, nullptr, USE_ISO_DATES, iso.data());
  return Date{.iso = iso.data(),
              .is_midnight = parts->second_of_day() == 0 && parts->micros == 0,
              .decimals = parts->decimals(),
              .zone = std::to_string(parts->offset)};
}

[[noreturn]] void RefuseDate(const char* problem, std::string_view text) {
  throw Error(sqlstate::kInvalidDatetimeFormat, std::format("{} date {}", problem, Quoted(text)), {},
              "If it is a date, give the option date_order as 'DMY' or 'MDY'.");
}

// Calls `read(day_first)`. If the order is not known and the year does not come first, it tries both orders, and throws
// Error if they give different dates.
std::optional<Date> ReadUnambiguously(std::string_view text, std::optional<bool> day_first, const auto& read) {
  std::optional<Date> date = read(day_first.value_or(true));
  if (day_first || (date && text.starts_with(std::string_view(date->iso).substr(0, 5)))) return date;
  std::optional<Date> other = read(false);
  if (date && other && date->iso != other->iso) RefuseDate("ambiguous", text);
  return date ? date : other;
}

std::string InMicroseconds(std::string_view text, const Convention& convention) {
  std::string cut = WithoutNanoseconds(text);
  if (convention.cuts_nanoseconds || cut.size() == text.size()) return cut;
  throw Error(sqlstate::kDatetimeOverflow, "the time " + Quoted(text) + " is finer than a microsecond",
              "PostgreSQL cannot hold it exactly.", "To cut that off, give the option nanoseconds 'truncate'.");
}

}  // namespace

std::string ConvertDate(std::string_view given, const TargetType& target, const Convention& convention) {
  std::string text = InMicroseconds(given, convention);
  if (text.find_first_of(kDecimalDigits) == std::string::npos) return text;
  const bool has_zone = target.base_type == TIMESTAMPTZOID;
  std::optional<Date> date = ReadUnambiguously(text, convention.day_first, [&](bool day_first) {
    return ParseDate(text, day_first, convention.has_short_years);
  });
  if (!date) {
    const size_t first_digits = std::min(text.find_first_not_of(kDecimalDigits), text.size());
    const bool may_be_short_year = first_digits == 1 || first_digits == 2;
    date = ReadUnambiguously(text, convention.day_first, [&](bool day_first) {
      return DecodeDate(text, day_first ? DATEORDER_DMY : DATEORDER_MDY, has_zone);
    });
    const auto has_year = [&] { return text.find(date->iso.substr(0, 4)) != std::string::npos; };
    if (may_be_short_year && (!date || (!convention.has_short_years && !has_year())))
      RefuseDate("invalid or ambiguous", text);
    if (!date && DecodeDate(text, DateOrder, has_zone)) RefuseDate("invalid or ambiguous", text);
    if (!date) return text;
  }
  const bool has_offset = date->zone.find_first_of("123456789") != std::string::npos;
  if ((target.base_type == DATEOID && !date->is_midnight) || (has_offset && !has_zone) ||
      (target.typmod >= 0 && date->decimals > target.typmod)) {
    target.RefuseInexact(given);
  }
  return date->iso;
}

std::string ConvertTime(std::string_view given, const TargetType& target, const Convention& convention) {
  std::string text = InMicroseconds(given, convention);
  if (text.find(':') != std::string::npos) text = WithPlainNumbers(text, '.');
  const bool has_zone = target.base_type == TIMETZOID;
  const std::optional<Parts> time = Decode(DecodeTimeOnly, text, DateOrder, has_zone);
  if (!time || text.find_first_of(kDecimalDigits) == std::string::npos) return text;
  const std::optional<Parts> dated = Decode(DecodeDateTime, text, DateOrder, has_zone);
  // If the text also reads as a timestamp with this time of day, it has a date, which the column would drop.
  if ((dated && dated->second_of_day() == time->second_of_day()) || (time->offset != 0 && !has_zone) ||
      (target.typmod >= 0 && time->decimals() > target.typmod)) {
    target.RefuseInexact(given);
  }
  return text;
}

std::string ConvertInterval(std::string_view given, const TargetType& target, const Convention& convention) {
  const bool has_clock = given.find(':') != std::string_view::npos;
  std::string text =
      WithPlainNumbers(has_clock ? InMicroseconds(given, convention) : std::string(given), convention.decimal);
  // The test below parses the text with and without the typmod. A bare whole number would fail it wrongly, since its
  // unit comes from the typmod: 5 is five hours as an interval hour, and otherwise five seconds.
  if (target.typmod < 0 || text.find_first_not_of("+-0123456789") == std::string::npos) return text;
  const std::optional<Datum> whole = TryInput(interval_in, text);
  const std::optional<Datum> kept = TryInput(interval_in, text, target.typmod);
  if (whole && kept && !DatumGetBool(Pg([&] { return DirectFunctionCall2(interval_eq, *whole, *kept); })))
    target.RefuseInexact(given);
  return text;
}

}  // namespace firn
