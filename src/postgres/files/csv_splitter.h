#pragma once

#include <functional>

#include "postgres/files/record_reader.h"

namespace firn {

// Cuts lines into fields. No library does it here: PostgreSQL's CSV parser needs a running COPY into a table, keeps the
// spaces around a quoted field, and lets a quote begin in mid-field, as in 5" disk. Arrow's and DuckDB's know no line
// numbers once a field has a line break.
struct CsvSplitter {
  // Takes as many lines as the record has, and returns the number of its first, or 0 at the end.
  int64_t Read(const std::function<bool(Line&)>& next_line, std::vector<Cell>& cells);

  std::string url;
  char delimiter = ',';
  char quote = '"';
  char escape = '"';
  std::string null;
  std::optional<std::string> default_marker;
  bool has_space_after_delimiter = false;
  Line line;               // The last that was taken.
  bool was_blank = false;  // The last record had no text but delimiters and spaces.
};

}  // namespace firn
