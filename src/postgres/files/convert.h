#pragma once

// PostgreSQL's input functions change some values in silence: numeric(5,2) rounds 1.555, date drops a time of day, and
// 03/04/2026 is read by the session's DateStyle. So each value from a file is first rewritten as text that they take
// exactly. These functions throw Error where there is no such text. What is simply invalid passes unchanged, for the
// input function to report.

#include "postgres/files/record_reader.h"
#include "postgres/files/target_column.h"

namespace firn {

// How a column of a file writes its numbers and dates. Where a member is unset, a value that depends on it is refused.
struct Convention {
  explicit Convention(const FileOptions& options)
      : decimal(options.decimal),
        day_first(options.day_first),
        has_short_years(options.day_first.has_value()),
        cuts_nanoseconds(options.cuts_nanoseconds) {}

  std::optional<char> decimal;
  std::optional<bool> day_first;
  bool has_short_years;  // Years of two digits are allowed.
  bool cuts_nanoseconds;
  bool has_json_in_strings = false;  // A string for a json column is JSON text, as in Parquet, not a JSON string.
};

// For any cell but a null, and any type.
std::string Convert(const Cell& cell, const TargetType& target, const Convention& convention);

// Convert's cases, for one TargetType::Kind each. `text` is trimmed.
std::string ConvertNumber(std::string_view text, const TargetType& target, std::optional<char> decimal);
std::string ConvertMoney(std::string_view text, const TargetType& target, std::optional<char> decimal);
std::string ConvertDate(std::string_view text, const TargetType& target, const Convention& convention);
std::string ConvertTime(std::string_view text, const TargetType& target, const Convention& convention);
std::string ConvertInterval(std::string_view text, const TargetType& target, const Convention& convention);

// `text` with each number in it rewritten to have a decimal point and no thousands separators.
std::string WithPlainNumbers(std::string_view text, std::optional<char> decimal);

// What an input function makes of `text`, or nothing if it is invalid.
std::optional<Datum> TryInput(PGFunction input, std::string_view text, int32 typmod = -1);

}  // namespace firn
