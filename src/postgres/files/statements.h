#pragma once

// The statements that read and write users' files. docs/files.md describes them.

#include <memory>

#include "postgres/files/file_rows.h"

namespace firn {

// Whether a COPY names a URL, a pattern, a compressed file, or a format or option that PostgreSQL lacks.
bool IsFileCopy(Node* statement);
uint64_t RunFileCopy(const CopyStmt* statement, const char* text, QueryEnvironment* environment);

// CREATE TABLE with load_from or definition_from, for any access method.
class FileLoad {
 public:
  static bool IsAskedFor(Node* statement);

  // Takes the options about files out of the statement, and gives it the files' columns if it has none.
  explicit FileLoad(CreateStmt* statement);

  // Call it once PostgreSQL has run the statement. For load_from, it loads the rows.
  void Finish();

 private:
  const RangeVar* name_;
  std::string pattern_;
  FileOptions options_;
  bool loads_ = false;  // False for definition_from, and if the table exists already.
  std::unique_ptr<FileRows> rows_;
};

}  // namespace firn
