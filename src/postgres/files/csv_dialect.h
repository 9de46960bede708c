#pragma once

#include "postgres/files/csv_splitter.h"

namespace firn {

// Where a CSV file's table starts and how it is written, as far as the options leave that open.
struct CsvDialect {
  CsvSplitter splitter;
  int64_t header_line = 0;  // 0 for none.
  size_t width = 0;
};

// Looks at the first lines, and takes those that come before the table. Throws Error if it cannot tell.
CsvDialect DetectCsvDialect(LineReader& lines, const FileOptions& options, const std::vector<std::string>& expected,
                            Notes& notes);

}  // namespace firn
