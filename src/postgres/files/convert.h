#pragma once

// A file's values as text that their type's input function takes without rounding or guessing.
// All of these throw Error where it would do either. Text that is just invalid is left for it to report.

#include "postgres/files/record_reader.h"
#include "postgres/files/target_column.h"

namespace firn {

// How a column of a file is written. What is unset has to be plain from each value.
struct Convention {
  explicit Convention(const FileOptions& options)
      : decimal(options.decimal),
        day_first(options.day_first),
        has_short_years(options.day_first.has_value()),
        cuts_nanoseconds(options.cuts_nanoseconds) {}

  std::optional<char> decimal;
  std::optional<bool> day_first;
  bool has_short_years;
  bool cuts_nanoseconds;
  bool has_json_in_strings = false;  // As Parquet has, at any depth.
};

// For any cell but a null, and any type.
std::string Convert(const Cell& cell, const TargetType& target, const Convention& convention);

// Its parts, for one kind of type each. Their text comes trimmed.
std::string ConvertNumber(std::string_view text, const TargetType& target, std::optional<char> decimal);
std::string ConvertMoney(std::string_view text, const TargetType& target, std::optional<char> decimal);
std::string ConvertDate(std::string_view text, const TargetType& target, const Convention& convention);
std::string ConvertTime(std::string_view text, const TargetType& target, const Convention& convention);
std::string ConvertInterval(std::string_view text, const TargetType& target, const Convention& convention);

// The numbers within `text`, with decimal points and no marks between thousands.
std::string WithPlainNumbers(std::string_view text, std::optional<char> decimal);

// What an input function makes of `text`, or nothing if it is invalid.
std::optional<Datum> TryInput(PGFunction input, std::string_view text, int32 typmod = -1);

}  // namespace firn
