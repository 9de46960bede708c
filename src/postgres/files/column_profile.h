#pragma once

#include <array>

#include "postgres/files/record_reader.h"

namespace firn {

// Which of two readings the values of a column support: decimal point or comma, day or month first.
struct Readings {
  void Add(bool first_fits, bool second_fits, bool differ, const auto& describe) {
    only[0] |= first_fits && !second_fits;
    only[1] |= second_fits && !first_fits;
    if (first_fits && second_fits && differ && doubt.first.empty()) doubt = describe();
  }
  // True for the first, if the values prove one and not the other.
  std::optional<bool> Proven() const { return only[0] != only[1] ? std::optional(only[0]) : std::nullopt; }

  std::array<bool, 2> only = {};
  std::pair<std::string, std::string> doubt;  // A value that means different things under the two, and its place.
};

// What all values of one column of some text files have in common.
class ColumnProfile {
 public:
  void Add(const Cell& cell, const std::string& url, int64_t line, const FileOptions& options);

  // Takes the evidence of a column that holds nothing but numbers or dates, for this one's doubts.
  void Consult(const ColumnProfile& other);

  // These throw Error, and name the option, if values could be read in two ways.
  char DecimalMark(const FileOptions& options, char delimiter) const;
  bool IsDayFirst(const FileOptions& options) const;

  // The type that holds every value exactly.
  std::string InferType(const FileOptions& options, char delimiter, Notes& notes) const;

  bool is_empty() const { return values_ == 0; }

  std::string name;

 private:
  struct Range {
    int64_t count = 0;
    int whole_digits = 0;
    int decimals = 0;
    int significant_digits = 0;
    bool has_fractions = false;
  };

  bool AddNumber(std::string_view text, bool is_json, const auto& describe);
  bool AddDate(std::string_view text, const FileOptions& options, const auto& describe);
  std::optional<std::string> NumberType(const Range& range) const;

  int64_t values_ = 0;
  int64_t numbers_ = 0;
  int64_t special_floats_ = 0;
  int64_t booleans_ = 0;
  int64_t times_ = 0;
  int64_t dates_ = 0;
  int64_t zoned_dates_ = 0;
  std::array<int64_t, 2> dates_by_order_ = {};
  bool has_time_ = false;
  bool has_codes_ = false;
  bool has_nested_ = false;
  std::array<Range, 2> ranges_;  // With a decimal point, and with a comma.
  Readings marks_;
  Readings orders_;
  Readings other_marks_;
  Readings other_orders_;
  std::pair<std::string, std::string> first_text_;
};

}  // namespace firn
