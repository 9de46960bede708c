#pragma once

#include <memory>

#include "postgres/external/composite_types.h"
#include "postgres/files/file_options.h"
#include "postgres/files/line_reader.h"
#include "postgres/files/target_column.h"

namespace firn {

// The rows of a user's files, in any format, as text for the input functions of a table's columns.
class FileRows {
 public:
  using Values = std::vector<std::optional<std::string>>;

  // Checks the privilege to name `pattern`. `expected` are the names of the table's columns, if it has them yet.
  static std::unique_ptr<FileRows> Open(const std::string& pattern, const FileOptions& options,
                                        const std::vector<std::string>& expected);
  // For a pattern that was checked when it was stored.
  static std::unique_ptr<FileRows> OpenUnchecked(const std::string& pattern, const FileOptions& options,
                                                 const std::vector<std::string>& expected);

  virtual ~FileRows() = default;

  // "name type" for each column of a table that would hold the rows.
  std::vector<std::string> DefineColumns(const TypeHome& home);

  // Finds each target's column in the files, and starts from the first row. Throws Error if they do not match.
  void Start(std::vector<TargetColumn>& targets);

  // Gives a value for each of the targets that have a source. Its temporary memory is the current context's.
  virtual bool Next(Values& values) = 0;

  void ReportNotes();

  std::string file;  // Of the last row.
  int64_t line = 0;  // Or its number, in a file without lines.

 protected:
  virtual std::string InferType(size_t column, const TypeHome& home) = 0;
  virtual void Begin() = 0;

  // Runs `convert` for one target, and adds the place to its errors.
  void Locating(const TargetColumn& target, const auto& convert) const {
    try {
      convert();
    } catch (Error& error) {
      error.message += " at " + Place(file, line, target.name);
      throw;
    }
  }

  std::vector<std::string> names_;
  bool has_names_ = true;
  bool folds_names_ = false;
  std::vector<TargetColumn> targets_;
  Notes notes_;

 private:
  std::vector<std::string> ColumnNames() const;
  void Match(std::vector<TargetColumn>& targets);

  std::string pattern_;
};

std::vector<std::string> ListFiles(const std::string& pattern);

std::unique_ptr<FileRows> OpenTextFiles(std::vector<std::string> urls, FileFormat format, const FileOptions& options,
                                        const std::vector<std::string>& expected);
std::unique_ptr<FileRows> OpenTypedFiles(const protocol::ExternalSource& source);

// The table's columns that can be given values, or those of `names`, as COPY has them.
std::vector<TargetColumn> TargetsOf(Relation table, List* names);
std::vector<std::string> NamesOf(const std::vector<TargetColumn>& targets);

}  // namespace firn
