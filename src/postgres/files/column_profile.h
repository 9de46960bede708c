#pragma once

// One value often cannot tell how it is meant: 03/04/2026 may be in March or April, and 1,234 may be above a thousand
// or below two. Another value of the column, such as 25/03/2026, may tell. The first pass over CSV and JSON files
// therefore collects a profile of each column, which gives each file's Convention, and the type for an inferred table.
//
// A convention is decided by that column of that file alone: other columns may only look like numbers or dates, and
// other files may come from elsewhere.

#include "postgres/files/convert.h"
#include "postgres/files/spellings.h"

namespace firn {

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
  // A value to quote in a message.
  struct Example {
    std::string value;
    std::string place;
  };

  // Which of two readings the values allow: decimal point or comma, day or month first.
  struct Readings {
    void Add(bool first_fits, bool second_fits, bool differ, const auto& example) {
      needs_first |= first_fits && !second_fits;
      needs_second |= second_fits && !first_fits;
      if (differ && !ambiguous) ambiguous = example();
    }
    bool IsDecided() const { return needs_first != needs_second; }

    bool needs_first = false;
    bool needs_second = false;
    std::optional<Example> ambiguous;  // The first value that fits both, with different meanings.
  };

  // What a type needs in order to hold some numbers.
  struct NumberSizes {
    void Add(const NumberSizes& other);
    void Add(const Number& number);

    int64_t count = 0;
    int whole_digits = 0;
    int decimals = 0;
    bool fits_bigint = true;
    bool fits_double = true;
  };

  // The current file's values under each reading, until FinishFile chooses one.
  struct FileEvidence {
    Readings point_or_comma;
    NumberSizes with_point;
    NumberSizes with_comma;
    Readings day_or_month;
    int64_t day_first_dates = 0;
    int64_t month_first_dates = 0;
  };

  struct FileConvention {
    std::optional<char> decimal;
    std::optional<bool> day_first;
  };

  // These two return false if `text` is no such value. `example` makes an Example of it.
  bool AddNumber(std::string_view text, bool is_json, const auto& example);
  bool AddDate(std::string_view text, const FileOptions& options, const auto& example);
  std::optional<char> ChooseDecimalMark(const FileOptions& options, char delimiter);
  std::optional<bool> ChooseDateOrder(const FileOptions& options);
  void CheckDatesUnambiguous() const;
  void CheckNumbersUnambiguous(Notes& notes) const;
  std::optional<std::string> NumberType() const;

  int64_t values_ = 0;  // Without NULLs and blanks.
  int64_t numbers_ = 0;
  int64_t special_floats_ = 0;
  int64_t booleans_ = 0;
  int64_t times_ = 0;
  int64_t dates_ = 0;  // In either order.
  int64_t zoned_dates_ = 0;
  int64_t readable_dates_ = 0;  // In the order that was chosen for their file.
  bool has_time_ = false;
  bool has_codes_ = false;  // See Number::is_code.
  bool has_nested_ = false;
  NumberSizes sizes_;
  FileEvidence evidence_;
  std::vector<FileConvention> conventions_;  // By the file's index.
  std::optional<Example> ambiguous_number_;
  std::optional<Example> assumed_point_;  // Ambiguous too, but read with a decimal point and a NOTICE.
  std::optional<Example> ambiguous_date_;
  std::optional<Example> first_text_;
};

}  // namespace firn
