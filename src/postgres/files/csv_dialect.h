#pragma once

// Detects how a CSV file is written, as far as the options leave that open: its delimiter, its header, and any title
// lines above the header. A wrong guess would lose a row or load the header as one, so whatever could be read in two
// ways is an error that names the option to give. "Headers and columns" in docs/files.md has the rules.

#include "postgres/files/csv_splitter.h"

namespace firn {

struct CsvDialect {
  CsvSplitter splitter;
  int64_t header_line = 0;  // 0 for none.
  size_t width = 0;         // The number of fields in the header, or else in the first row.
};

// Looks at the first lines, and leaves `lines` at the header or else the first row. `expected` are the names of the
// table's columns, if it has any yet. Throws Error if it cannot tell.
CsvDialect DetectCsvDialect(LineReader& lines, const FileOptions& options, const std::vector<std::string>& expected,
                            Notes& notes);

}  // namespace firn
