#pragma once

#include <memory>

#include "postgres/files/line_reader.h"
#include "postgres/files/target_column.h"
#include "postgres/table/composite_types.h"
#include "postgres/table/foreign_table.h"

namespace firn {

// A value that its column cannot take. The rows after it can still be read.
struct BadValue : Error {
  explicit BadValue(Error error) : Error(std::move(error)) {}
};

// The rows of a user's files, in any format, as text for the input functions of a table's columns.
class FileRows {
 public:
  using Values = std::vector<std::optional<std::string>>;
  // The value that asks for the column's default. No text has this byte.
  static constexpr std::string_view kDefaultValue{"\0", 1};
  // A foreign table's files may be replaced at any time, and another column may then be in the same place.
  enum class Matching : uint8_t { kByName, kByNameOrPosition };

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
  void Start(std::vector<TargetColumn>& targets, Matching matching);

  // Gives a value for each of the targets that have a source. Its temporary memory is the current context's.
  virtual bool Next(Values& values) = 0;

  void ReportNotes();

  FileFormat format() const { return format_; }
  bool has_header() const { return format_ == FileFormat::kCsv && has_names_ && !names_.empty(); }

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
      throw BadValue(error);
    }
  }

  std::vector<std::string> names_;
  bool has_names_ = true;
  bool folds_names_ = false;
  std::vector<TargetColumn> targets_;
  Notes notes_;

 private:
  std::vector<std::string> ColumnNames() const;
  void CheckHeader(const std::vector<TargetColumn>& targets) const;
  void Match(std::vector<TargetColumn>& targets, Matching matching);

  std::string pattern_;
  FileFormat format_ = FileFormat::kCsv;
  bool header_must_match_ = false;
};

// By the file's name, or else by its content.
FileFormat DetectFormat(const std::string& url);

std::unique_ptr<FileRows> OpenTextFiles(std::vector<std::string> urls, FileFormat format, const FileOptions& options,
                                        const std::vector<std::string>& expected);
std::unique_ptr<FileRows> OpenTypedFiles(const protocol::ExternalSource& source, const FileOptions& options);

// The table's columns that can be given values, or those of `names`, as COPY has them.
std::vector<TargetColumn> TargetsOf(Relation table, List* names);
std::vector<std::string> NamesOf(const std::vector<TargetColumn>& targets);

}  // namespace firn
