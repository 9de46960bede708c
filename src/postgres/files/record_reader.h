#pragma once

#include <memory>
#include <string>
#include <vector>

#include "postgres/files/line_reader.h"
#include "postgres/table/file_options.h"

namespace firn {

struct Cell {
  // CSV has kNull, kDefault for the marker of COPY's option DEFAULT, and kText for all else, whatever it spells.
  // JSON has kNull, kString, kNumber, kBoolean, and kNested for the text of an object or an array.
  enum class Kind : uint8_t { kNull, kDefault, kText, kString, kNumber, kBoolean, kNested };

  Kind kind = Kind::kNull;
  std::string text;  // A JSON null has the text "null", which tells it from a key that the record lacks.
};

// The records of one text file. Errors name the file and the line.
class RecordReader {
 public:
  virtual ~RecordReader() = default;
  // Gives a cell for each of `names`. Returns false at the end.
  virtual bool Next(std::vector<Cell>& cells) = 0;

  std::vector<std::string> names;  // A JSON reader adds each new key as it meets it.
  bool has_names = true;           // False for CSV without a header, whose `names` are empty strings.
  char delimiter = ',';
  int64_t line = 0;  // Where the last record starts.
};

// `expected` are the columns that the rows are for, if they are known: they help to find the header.
std::unique_ptr<RecordReader> ReadCsv(const std::string& url, const FileOptions& options,
                                      const std::vector<std::string>& expected, Notes& notes);

}  // namespace firn
