#pragma once

#include <memory>
#include <string>
#include <vector>

#include "postgres/files/line_reader.h"
#include "postgres/table/file_options.h"

namespace firn {

struct Cell {
  // A CSV file's cells are kText whatever they spell, or COPY's marker for a default. The later kinds are JSON's.
  enum class Kind : uint8_t { kNull, kDefault, kText, kString, kNumber, kBoolean, kNested };

  Kind kind = Kind::kNull;
  std::string text;  // Of a null too, unless the record leaves it out.
};

// The records of one text file. Errors name the file and the line.
class RecordReader {
 public:
  virtual ~RecordReader() = default;
  // Gives a cell for each of `names`.
  virtual bool Next(std::vector<Cell>& cells) = 0;

  std::vector<std::string> names;  // JSON adds to them as it goes.
  bool has_names = true;           // Otherwise they are column1, column2, ...
  char delimiter = ',';
  int64_t line = 0;  // Where the last record starts.
};

// `expected` are the columns that the rows are for, if they are known: they help to find the header.
std::unique_ptr<RecordReader> ReadCsv(const std::string& url, const FileOptions& options,
                                      const std::vector<std::string>& expected, Notes& notes);

// Names that differ only in letter case, spaces or punctuation have the same key.
std::string NameKey(std::string_view name);

}  // namespace firn
