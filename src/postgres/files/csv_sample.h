#pragma once

#include "postgres/files/csv_splitter.h"

namespace firn {

struct CsvRecord {
  size_t Filled() const;

  int64_t line = 0;
  std::vector<Cell> cells;
  bool follows_blank = false;
};

// The records of a file's first lines under one delimiter, without the empty ones.
struct CsvSample {
  CsvSample(const std::deque<Line>& lines, CsvSplitter splitter);

  char delimiter;
  std::vector<CsvRecord> records;
  size_t width = 0;  // The commonest, and the share of the records that have it.
  double share = 0;
};

// What a cell looks like. A placeholder is a word for a missing value. From kYear on, they are not text.
enum class Shape : uint8_t { kBlank, kPlaceholder, kWord, kYear, kDate, kValue };
Shape ShapeOf(const Cell& cell);

}  // namespace firn
