#include "postgres/files/column_profile.h"

#include <algorithm>
#include <format>
#include <tuple>

#include "common/text.h"
#include "postgres/files/spellings.h"
#include "postgres/types/codec.h"

namespace firn {
namespace {

constexpr int kBigintDigits = 18;
constexpr int kDoubleExponent = 308;

}  // namespace

void ColumnProfile::Range::Add(const Range& other) {
  count += other.count;
  whole_digits = std::max(whole_digits, other.whole_digits);
  decimals = std::max(decimals, other.decimals);
  has_fractions |= other.has_fractions;
  fits_double &= other.fits_double;
}

bool ColumnProfile::AddNumber(std::string_view text, bool is_json, const auto& describe) {
  std::array<std::optional<Number>, 2> readings = {is_json ? ParseNumber(WithExponentSign(text), '.')
                                                           : ParseNumber(text, '.')};
  readings[1] = is_json || text.find_first_of(".,") == std::string_view::npos ? readings[0] : ParseNumber(text, ',');
  if (!readings[0] && !readings[1]) return false;
  evidence_.marks.Add(readings[0].has_value(), readings[1].has_value(),
                      readings[0] && readings[1] && readings[0]->plain != readings[1]->plain, describe);
  for (size_t i = 0; i < readings.size(); ++i) {
    const std::optional<Number>& number = readings.at(i);
    if (!number) continue;
    Range& range = evidence_.ranges.at(i);
    const bool fits_bigint = number->whole_digits <= kBigintDigits ||
                             (number->whole_digits == kBigintDigits + 1 &&
                              number->plain.substr(number->plain[0] == '-' ? 1 : 0) <= "9223372036854775807");
    range.Add({1, number->whole_digits, number->decimals, !number->is_integer || !fits_bigint,
               range.fits_double && FitsDouble(*number)});
    has_codes_ |= number->is_code;
  }
  return true;
}

bool ColumnProfile::AddDate(std::string_view text, const FileOptions& options, const auto& describe) {
  std::string cut;
  if (options.cuts_nanoseconds) text = cut = WithoutNanoseconds(text);
  const auto day_first = ParseDate(text, true, options.day_first.has_value());
  const bool has_year_first = day_first && text.starts_with(std::string_view(day_first->iso).substr(0, 4));
  const auto month_first = has_year_first ? day_first : ParseDate(text, false, options.day_first.has_value());
  if (!day_first && !month_first) return false;
  evidence_.orders.Add(day_first.has_value(), month_first.has_value(),
                       day_first && month_first && day_first->iso != month_first->iso, describe);
  evidence_.dates[0] += day_first ? 1 : 0;
  evidence_.dates[1] += month_first ? 1 : 0;
  const Date& date = day_first ? *day_first : *month_first;
  has_time_ |= date.has_time;
  zoned_dates_ += date.zone.empty() ? 0 : 1;
  return true;
}

void ColumnProfile::Add(const Cell& cell, const std::string& url, int64_t line, const FileOptions& options) {
  using enum Cell::Kind;
  const std::string_view text = Trimmed(cell.text);
  if (cell.kind == kNull || cell.kind == kDefault || (cell.kind == kText && text.empty())) return;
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

void ColumnProfile::FinishFile(size_t file, const FileOptions& options, char delimiter) {
  const auto [ranges, dates, marks, orders] = std::exchange(evidence_, {});
  std::optional<char> decimal = options.decimal;
  if (!decimal && marks.Proven()) decimal = *marks.Proven() ? '.' : ',';
  if (const std::string& value = marks.doubt.first; !decimal && !value.empty()) {
    // Semicolons are the delimiter where the comma is the decimal mark, and commas where it is not. Tabs may be either.
    const bool is_open = delimiter == ';' || value.find(',') != std::string::npos;
    Example& example = is_open ? doubtful_number_ : assumed_number_;
    if (example.first.empty() && (is_open || delimiter != ',')) example = marks.doubt;
  }
  range_.Add(ranges.at(decimal == ',' ? 1 : 0));

  std::optional<bool> day_first = options.day_first ? options.day_first : orders.Proven();
  if (!day_first && doubtful_date_.first.empty()) doubtful_date_ = orders.doubt;
  if (!day_first && orders.only[0]) day_first = true;  // It has both orders, so one of them will be refused.
  readable_dates_ += dates.at(day_first == false ? 1 : 0);

  conventions_.resize(file);
  conventions_.emplace_back(decimal, day_first);
}

Convention ColumnProfile::ConventionOf(size_t file, const FileOptions& options) const {
  Convention convention(options);
  std::tie(convention.decimal, convention.day_first) = conventions_.at(file);
  return convention;
}

void ColumnProfile::CheckReadable(TargetType::Kind kind, Notes& notes) const {
  using enum TargetType::Kind;
  if (const auto& [value, place] = doubtful_date_; kind == kDate && !value.empty()) {
    throw Error(sqlstate::kInvalidDatetimeFormat, std::format("the date {} at {} is ambiguous", Quoted(value), place),
                "No value in that column of the file shows whether the day or the month comes first.",
                "Give the option date_order as 'DMY' or 'MDY'.");
  }
  if (kind != kNumber && kind != kMoney && kind != kInterval) return;
  if (const auto& [value, place] = doubtful_number_; !value.empty()) {
    throw Error(
        sqlstate::kInvalidText, std::format("the number {} at {} is ambiguous", Quoted(value), place),
        "No value in that column of the file shows whether the mark stands before the decimals or between thousands.",
        "Give the option decimal as '.' or ','.");
  }
  if (const auto& [value, place] = assumed_number_; !value.empty()) {
    notes.insert(
        std::format("read {} at {} with a decimal point; decimal ',' reads it as thousands", Quoted(value), place));
  }
}

std::optional<std::string> ColumnProfile::NumberType() const {
  constexpr int kDigits = iceberg::kMaxDecimalPrecision;
  if (range_.count + special_floats_ != values_ || has_codes_) return std::nullopt;
  if (special_floats_ == 0 && !range_.has_fractions) return "bigint";
  if (special_floats_ == 0 && range_.decimals <= kUnconstrainedNumericScale &&
      range_.whole_digits <= kDigits - kUnconstrainedNumericScale)
    return "numeric";
  if (special_floats_ == 0 && range_.whole_digits + range_.decimals <= kDigits)
    return std::format("numeric({},{})", kDigits, range_.decimals);
  const bool fits_double = range_.fits_double && std::max(range_.whole_digits, range_.decimals) <= kDoubleExponent;
  return fits_double ? std::optional("double precision") : std::nullopt;
}

std::string ColumnProfile::InferType(Notes& notes) const {
  if (has_nested_) return "pg_catalog.jsonb";
  if (values_ > 0 && booleans_ == values_) return "boolean";
  if (values_ > 0 && times_ == values_) return "time";
  if (numbers_ > 0 && numbers_ + special_floats_ == values_ && !has_codes_) {
    CheckReadable(TargetType::Kind::kNumber, notes);
    if (auto type = NumberType()) return *type;
  }
  if (dates_ == values_) CheckReadable(TargetType::Kind::kDate, notes);
  if (dates_ > 0 && readable_dates_ == values_) {
    if (zoned_dates_ == values_) return "timestamp with time zone";
    if (zoned_dates_ == 0) return has_time_ ? "timestamp" : "pg_catalog.date";
  }
  if (!has_codes_ && std::max(numbers_ + special_floats_, dates_) * 2 > values_) {
    notes.insert("column " + Quoted(name) + " is text, because " +
                 (first_text_.second.empty() ? "no one type holds its values"
                                             : "of " + Quoted(first_text_.first) + " at " + first_text_.second));
  }
  return "pg_catalog.text";
}

}  // namespace firn
