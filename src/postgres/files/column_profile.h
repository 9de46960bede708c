#pragma once

#include <array>

#include "postgres/files/convert.h"

namespace firn {

using Example = std::pair<std::string, std::string>;  // A value and its place.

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
  Example doubt;  // A value that means different things under the two.
};

// What all values of one column of some text files have in common. How they are written is settled by that column of
// each file alone: other columns may only look like numbers or dates, and other files may come from elsewhere.
class ColumnProfile {
 public:
  void Add(const Cell& cell, const std::string& url, int64_t line, const FileOptions& options);
  // After the last cell of the file with this index.
  void FinishFile(size_t file, const FileOptions& options, char delimiter);

  // Throws Error, and names the option that would decide, if a file's values could be read as `type` in two ways.
  void CheckUnambiguous(const TargetType& type, Notes& notes) const;
  Convention ConventionOf(size_t file, const FileOptions& options) const;

  // The type that holds every value exactly.
  std::string InferType(Notes& notes) const;

  bool is_empty() const { return values_ == 0; }

  std::string name;

 private:
  struct Range {
    int64_t count = 0;
    int whole_digits = 0;
    int decimals = 0;
    bool has_fractions = false;
    bool fits_double = true;

    void Add(const Range& other);
  };

  // Of the present file. In each pair, the first is for a decimal point or the day first.
  struct Evidence {
    std::array<Range, 2> ranges;
    std::array<int64_t, 2> dates = {};
    Readings marks;
    Readings orders;
  };

  bool AddNumber(std::string_view text, bool is_json, const auto& describe);
  bool AddDate(std::string_view text, const FileOptions& options, const auto& describe);
  void CheckDatesUnambiguous() const;
  void CheckNumbersUnambiguous(Notes& notes) const;
  std::optional<std::string> NumberType() const;

  int64_t values_ = 0;
  int64_t numbers_ = 0;
  int64_t special_floats_ = 0;
  int64_t booleans_ = 0;
  int64_t times_ = 0;
  int64_t dates_ = 0;
  int64_t zoned_dates_ = 0;
  int64_t readable_dates_ = 0;
  bool has_time_ = false;
  bool has_codes_ = false;
  bool has_nested_ = false;
  Range range_;
  Evidence evidence_;
  std::vector<std::pair<std::optional<char>, std::optional<bool>>> conventions_;  // Each file's mark and order.
  Example doubtful_number_;
  Example assumed_number_;
  Example doubtful_date_;
  Example first_text_;
};

}  // namespace firn
