#pragma once

#include "postgres/files/csv_sample.h"

namespace firn {

// The first record that is mostly made of the `expected` names, or null.
const CsvRecord* FindNamedHeader(const CsvSample& sample, const std::vector<std::string>& expected);

// The header of a sample that has records, or null for none. What stands above it is a title.
// Throws Error if it cannot tell.
const CsvRecord* FindHeader(const CsvSample& sample, const FileOptions& options,
                            const std::vector<std::string>& expected, const std::string& url, Notes& notes);

}  // namespace firn
