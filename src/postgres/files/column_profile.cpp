#include "postgres/files/column_profile.h"

#include <algorithm>
#include <format>

#include "common/text.h"
#include "postgres/files/spellings.h"
#include "postgres/types/codec.h"

namespace firn {
namespace {

constexpr int kBigintDigits = 18;
constexpr int kDoubleDigits = 17;
constexpr int kDoubleExponent = 308;

}  // namespace

bool ColumnProfile::AddNumber(std::string_view text, bool is_json, const auto& describe) {
  std::array<std::optional<Number>, 2> readings = {ParseNumber(text, '.')};
  readings[1] = is_json || text.find_first_of(".,") == std::string_view::npos ? readings[0] : ParseNumber(text, ',');
  if (is_json && !readings[0]) readings[0] = readings[1] = Number{.whole_digits = kDoubleExponent - 1};  // Such as 1e5.
  if (!readings[0] && !readings[1]) return false;
  marks_.Add(readings[0].has_value(), readings[1].has_value(),
             readings[0] && readings[1] && readings[0]->plain != readings[1]->plain, describe);
  for (size_t i = 0; i < readings.size(); ++i) {
    const std::optional<Number>& number = readings.at(i);
    if (!number) continue;
    Range& range = ranges_.at(i);
    const bool fits_bigint = number->whole_digits <= kBigintDigits ||
                             (number->whole_digits == kBigintDigits + 1 &&
                              number->plain.substr(number->plain[0] == '-' ? 1 : 0) <= "9223372036854775807");
    range = {range.count + 1, std::max(range.whole_digits, number->whole_digits),
             std::max(range.decimals, number->decimals), std::max(range.significant_digits, number->significant_digits),
             range.has_fractions || !number->is_integer || !fits_bigint};
    has_codes_ |= number->is_code;
  }
  return true;
}

bool ColumnProfile::AddDate(std::string_view text, const FileOptions& options, const auto& describe) {
  const auto day_first = ParseDate(text, true, options.day_first.has_value());
  const bool has_year_first = day_first && text.starts_with(std::string_view(day_first->iso).substr(0, 4));
  const auto month_first = has_year_first ? day_first : ParseDate(text, false, options.day_first.has_value());
  if (!day_first && !month_first) return false;
  orders_.Add(day_first.has_value(), month_first.has_value(),
              day_first && month_first && day_first->iso != month_first->iso, describe);
  dates_by_order_[0] += day_first ? 1 : 0;
  dates_by_order_[1] += month_first ? 1 : 0;
  const Date& date = day_first ? *day_first : *month_first;
  has_time_ |= date.has_time;
  zoned_dates_ += date.zone.empty() ? 0 : 1;
  return true;
}

void ColumnProfile::Add(const Cell& cell, const std::string& url, int64_t line, const FileOptions& options) {
  using enum Cell::Kind;
  const std::string_view text = Trimmed(cell.text);
  if (cell.kind == kNull || (cell.kind == kText && text.empty())) return;
  const auto describe = [&] { return std::pair(std::string(Utf8Prefix(text, 60)), Place(url, line, name)); };
  const bool is_csv = cell.kind == kText;
  ++values_;
  has_nested_ |= cell.kind == kNested;
  if (AddNumber(text, cell.kind == kNumber, describe) && cell.kind != kString) {
    ++numbers_;
  } else if (AddDate(text, options, describe)) {
    ++dates_;
  } else if (cell.kind != kString && IsBooleanWord(text)) {
    ++booleans_;
  } else if (is_csv && IsSpecialFloat(text)) {
    ++special_floats_;
  } else if (IsTimeOfDay(text)) {
    ++times_;
  } else if (first_text_.second.empty()) {
    first_text_ = describe();
  }
}

void ColumnProfile::Consult(const ColumnProfile& other) {
  for (size_t i = 0; i < 2; ++i) {
    other_marks_.only.at(i) |= other.numbers_ == other.values_ && other.marks_.only.at(i);
    other_orders_.only.at(i) |= other.dates_ == other.values_ && other.orders_.only.at(i);
  }
}

char ColumnProfile::DecimalMark(const FileOptions& options, char delimiter) const {
  if (options.decimal) return *options.decimal;
  if (const auto is_point = marks_.Proven() ? marks_.Proven() : other_marks_.Proven()) return *is_point ? '.' : ',';
  // Semicolons are the delimiter where the comma is the decimal mark.
  const auto& [value, place] = marks_.doubt;
  if (value.empty() || (delimiter != ';' && value.find(',') == std::string::npos)) return '.';
  throw Error(sqlstate::kInvalidText, std::format("the number {} at {} is ambiguous", Quoted(value), place),
              "No value shows whether the mark stands before the decimals or between thousands.",
              "Give the option decimal as '.' or ','.");
}

bool ColumnProfile::IsDayFirst(const FileOptions& options) const {
  if (options.day_first) return *options.day_first;
  if (const auto day_first = orders_.Proven() ? orders_.Proven() : other_orders_.Proven()) return *day_first;
  const auto& [value, place] = orders_.doubt;
  if (value.empty()) return true;
  throw Error(sqlstate::kInvalidDatetimeFormat, std::format("the date {} at {} is ambiguous", Quoted(value), place),
              "The values do not show whether the day or the month comes first.",
              "Give the option date_order as 'DMY' or 'MDY'.");
}

std::optional<std::string> ColumnProfile::NumberType(const Range& range) const {
  constexpr int kDigits = iceberg::kMaxDecimalPrecision;
  if (range.count + special_floats_ != values_ || has_codes_) return std::nullopt;
  if (special_floats_ == 0 && !range.has_fractions) return "bigint";
  if (special_floats_ == 0 && range.decimals <= kFreeDecimalScale && range.whole_digits <= kDigits - kFreeDecimalScale)
    return "numeric";
  if (special_floats_ == 0 && range.whole_digits + range.decimals <= kDigits)
    return std::format("numeric({},{})", kDigits, range.decimals);
  const bool fits_double =
      range.significant_digits <= kDoubleDigits && std::max(range.whole_digits, range.decimals) <= kDoubleExponent;
  return fits_double ? std::optional("double precision") : std::nullopt;
}

std::string ColumnProfile::InferType(const FileOptions& options, char delimiter, Notes& notes) const {
  if (has_nested_) return "pg_catalog.jsonb";
  if (values_ > 0 && booleans_ == values_) return "boolean";
  if (values_ > 0 && times_ == values_) return "time";
  if (numbers_ > 0 && numbers_ + special_floats_ == values_ && !has_codes_) {
    if (auto type = NumberType(ranges_.at(DecimalMark(options, delimiter) == '.' ? 0 : 1))) return *type;
  }
  if (dates_ > 0 && dates_ == values_ && dates_by_order_.at(IsDayFirst(options) ? 0 : 1) == values_) {
    if (zoned_dates_ == values_) return "timestamp with time zone";
    if (zoned_dates_ == 0) return has_time_ ? "timestamp" : "pg_catalog.date";
  }
  if (!has_codes_ && std::max(numbers_, dates_) * 2 > values_) {
    notes.insert("column " + Quoted(name) + " is text, because " +
                 (first_text_.second.empty() ? "no one type holds its values"
                                             : "of " + Quoted(first_text_.first) + " at " + first_text_.second));
  }
  return "pg_catalog.text";
}

}  // namespace firn
