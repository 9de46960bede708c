#include "postgres/files/file_rows.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/files/spellings.h"
#include "postgres/table/column_names.h"

extern "C" {
#include "catalog/pg_collation.h"
#include "utils/formatting.h"
}

namespace firn {
namespace {

FileFormat FormatByContent(const std::string& url) {
  Buffer piece;
  EngineCall(protocol::ReadFileRequest{url}).ReceivePiece(piece);
  std::string_view start = piece.view();
  if (start.starts_with(kUtf8ByteOrderMark)) start.remove_prefix(kUtf8ByteOrderMark.size());
  start = Trimmed(start);
  if (start.starts_with("PAR1")) return FileFormat::kParquet;
  return start.starts_with('{') || start.starts_with('[') ? FileFormat::kJson : FileFormat::kCsv;
}

std::string Listed(std::vector<std::string> names) {
  for (std::string& name : names) name = Quoted(name);
  return Join(names, ", ");
}

}  // namespace

FileFormat DetectFormat(const std::string& url) {
  const std::optional<FileFormat> format = FormatByName(url);
  return format ? *format : FormatByContent(url);
}

std::unique_ptr<FileRows> FileRows::Open(const std::string& pattern, const FileOptions& options,
                                         const std::vector<TargetColumn>& targets, Purpose purpose) {
  std::vector<std::string> urls = ListFiles(pattern);
  const FileFormat format = options.format ? *options.format : DetectFormat(urls[0]);
  if (format == FileFormat::kCopyText || format == FileFormat::kCopyBinary) {
    throw Error(sqlstate::kFeatureNotSupported, "the formats text and binary are for COPY only", {},
                "Give parquet, csv or json.");
  }
  std::unique_ptr<FileRows> rows;
  if (format == FileFormat::kIceberg) {
    rows = OpenTypedFiles(protocol::TablePath{pattern}, options);
  } else if (format == FileFormat::kParquet) {
    rows = OpenTypedFiles(protocol::ParquetFiles{urls, options.cuts_nanoseconds}, options);
  } else {
    rows = OpenTextFiles(std::move(urls), format, options, targets, purpose);
  }
  rows->pattern_ = pattern;
  rows->format_ = format;
  rows->purpose_ = purpose;
  rows->header_must_match_ = options.header_must_match;
  return rows;
}

std::vector<std::string> FileRows::InferredNames() const {
  ColumnNamer namer;
  std::vector<std::string> names;
  for (const std::string& name : names_) {
    const auto number = static_cast<int>(names.size() + 1);
    std::string wanted = name.empty() ? std::format("column{}", number) : name;
    if (format_ == FileFormat::kCsv) {
      const char* text = ToServerText(wanted);
      wanted = ToUtf8(Pg(str_tolower, text, std::strlen(text), Oid{DEFAULT_COLLATION_OID}));
    }
    names.push_back(namer.Name(wanted, number));
  }
  return names;
}

std::vector<std::string> FileRows::DefineColumns(const TypeHome& home) {
  if (names_.empty()) {
    throw Error(sqlstate::kBadCopyFormat, "no columns were found in " + Quoted(pattern_), "The file is empty.",
                "List the table's columns yourself.");
  }
  std::vector<std::string> columns = InferredNames();
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = SqlIdentifier(columns[i]) + " " + InferType(i, home);
  return columns;
}

void FileRows::CheckHeader(const std::vector<TargetColumn>& targets) const {
  if (names_.empty() || names_ == NamesOf(targets)) return;
  throw Error(sqlstate::kBadCopyFormat, "the header of " + Quoted(pattern_) + " does not match the table's columns",
              "The file has " + Listed(names_) + ", and the table has " + Listed(NamesOf(targets)) + ".",
              "With header true, columns are matched by name in any order.");
}

void FileRows::RefuseColumns(const std::vector<std::string>& extra, const std::vector<std::string>& missing,
                             bool needs_names) const {
  const char* hint = "Make the names agree, or list the table's columns in the file's order.";
  if (needs_names) {
    hint = format_ == FileFormat::kCsv
               ? "Make the names agree, or give header 'false' and skip '1' to match columns by position."
               : "Make the names agree.";
  }
  throw Error(sqlstate::kBadCopyFormat, "the columns of " + Quoted(pattern_) + " do not match the table's",
              "The file has " + Listed(extra) + ", and the table has " + Listed(missing) + ".", hint);
}

// Sets each target's `source`: by name, the closest spelling first; or by position, if names are left over on both
// sides and the names that do match are in the same positions.
void FileRows::MatchColumns(std::vector<TargetColumn>& targets) {
  const std::vector<std::string> inferred = InferredNames();
  std::vector<bool> is_used(names_.size());
  const auto match_by = [&](const auto& fits) {
    for (TargetColumn& target : targets) {
      for (size_t i = 0; has_names_ && !target.source && i < names_.size(); ++i) {
        if (is_used[i] || !fits(i, target.name)) continue;
        target.source = i;
        is_used[i] = true;
      }
    }
  };
  match_by([&](size_t i, const std::string& name) { return inferred[i] == name; });
  match_by([&](size_t i, const std::string& name) { return names_[i] == name; });
  match_by([&](size_t i, const std::string& name) { return NormalizedName(names_[i]) == NormalizedName(name); });

  std::vector<std::string> missing;
  std::vector<std::string> extra;
  bool is_in_order = targets.size() == names_.size();
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!targets[i].source) missing.push_back(targets[i].name);
    is_in_order &= targets[i].source.value_or(i) == i;
  }
  for (size_t i = 0; i < names_.size(); ++i) {
    if (!is_used[i]) extra.push_back(has_names_ ? names_[i] : inferred[i]);
  }
  if (missing.empty() || extra.empty()) {
    if (!extra.empty()) notes_.insert("left out the columns that the table lacks: " + Listed(extra));
    if (!missing.empty() && !names_.empty()) notes_.insert(Quoted(pattern_) + " has no values for " + Listed(missing));
    return;
  }
  // JSON's keys have no order, so their positions mean nothing.
  const bool needs_names = has_names_ && (purpose_ == Purpose::kForeignTable || format_ == FileFormat::kJson);
  if (!is_in_order || needs_names) RefuseColumns(extra, missing, needs_names);
  for (size_t i = 0; i < targets.size(); ++i) targets[i].source = i;
  if (has_names_) notes_.insert("matched " + Listed(extra) + " to " + Listed(missing) + " by position");
}

void FileRows::Start(std::vector<TargetColumn>& targets) {
  if (header_must_match_) CheckHeader(targets);
  MatchColumns(targets);
  std::erase_if(targets, [](const TargetColumn& target) { return !target.source; });
  targets_ = targets;
  BeginRows();
}

void FileRows::ReportNotes() {
  for (const std::string& note : std::exchange(notes_, {})) Notice(note);
}

}  // namespace firn
