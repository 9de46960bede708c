#include "postgres/files/file_rows.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/files/record_reader.h"
#include "postgres/pg/privileges.h"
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
  const std::string_view start = Trimmed(piece.view().substr(piece.view().starts_with("\xef\xbb\xbf") ? 3 : 0));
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
                                         const std::vector<std::string>& expected) {
  CheckMayRead(pattern);
  return OpenUnchecked(pattern, options, expected);
}

std::unique_ptr<FileRows> FileRows::OpenUnchecked(const std::string& pattern, const FileOptions& options,
                                                  const std::vector<std::string>& expected) {
  std::vector<std::string> urls = ListFiles(pattern);
  const FileFormat format = options.format ? *options.format : DetectFormat(urls[0]);
  if (format == FileFormat::kCopyText || format == FileFormat::kCopyBinary) {
    throw Error(sqlstate::kFeatureNotSupported, "the formats text and binary are for COPY only", {},
                "Give parquet, csv or json.");
  }
  auto rows = format == FileFormat::kIceberg ? OpenTypedFiles(protocol::TablePath{pattern}, options)
              : format == FileFormat::kParquet
                  ? OpenTypedFiles(protocol::ParquetFiles{urls, options.cuts_nanoseconds}, options)
                  : OpenTextFiles(std::move(urls), format, options, expected);
  rows->pattern_ = pattern;
  rows->format_ = format;
  rows->header_must_match_ = options.header_must_match;
  return rows;
}

std::vector<std::string> FileRows::ColumnNames() const {
  ColumnNamer namer;
  std::vector<std::string> names;
  for (const std::string& name : names_) {
    const auto number = static_cast<int>(names.size() + 1);
    std::string wanted = name.empty() ? std::format("column{}", number) : name;
    if (folds_names_) {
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
  std::vector<std::string> columns = ColumnNames();
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = SqlIdentifier(columns[i]) + " " + InferType(i, home);
  return columns;
}

void FileRows::CheckHeader(const std::vector<TargetColumn>& targets) const {
  if (names_.empty() || names_ == NamesOf(targets)) return;
  throw Error(sqlstate::kBadCopyFormat, "the header of " + Quoted(pattern_) + " does not match the table's columns",
              "The file has " + Listed(names_) + ", and the table has " + Listed(NamesOf(targets)) + ".",
              "With header true, columns are matched by name in any order.");
}

void FileRows::Match(std::vector<TargetColumn>& targets, Matching matching) {
  const std::vector<std::string> inferred = ColumnNames();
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
  match_by([&](size_t i, const std::string& name) { return NameKey(names_[i]) == NameKey(name); });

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
  // JSON's keys have no order.
  const bool needs_names = has_names_ && (matching == Matching::kByName || format_ == FileFormat::kJson);
  if (!is_in_order || needs_names) {
    throw Error(sqlstate::kBadCopyFormat, "the columns of " + Quoted(pattern_) + " do not match the table's",
                "The file has " + Listed(extra) + ", and the table has " + Listed(missing) + ".",
                !needs_names ? "Make the names agree, or list the table's columns in the file's order."
                : format_ == FileFormat::kCsv
                    ? "Make the names agree, or give header 'false' and skip '1' to match columns by position."
                    : "Make the names agree.");
  }
  for (size_t i = 0; i < targets.size(); ++i) targets[i].source = i;
  if (has_names_) notes_.insert("matched " + Listed(extra) + " to " + Listed(missing) + " by position");
}

void FileRows::Start(std::vector<TargetColumn>& targets, Matching matching) {
  if (header_must_match_) CheckHeader(targets);
  Match(targets, matching);
  std::erase_if(targets, [](const TargetColumn& target) { return !target.source; });
  targets_ = targets;
  Begin();
}

void FileRows::ReportNotes() {
  for (const std::string& note : std::exchange(notes_, {})) Notice(note);
}

std::vector<TargetColumn> TargetsOf(Relation table, List* names) {
  std::vector<TargetColumn> targets;
  const List* attnums = Pg(CopyGetAttnums, RelationGetDescr(table), table, names);
  targets.reserve(list_length(attnums));
  for (int i = 0; i < list_length(attnums); ++i) {
    targets.emplace_back(*TupleDescAttr(RelationGetDescr(table), list_nth_int(attnums, i) - 1));
  }
  return targets;
}

std::vector<std::string> NamesOf(const std::vector<TargetColumn>& targets) {
  const auto names = std::views::transform(targets, &TargetColumn::name);
  return {names.begin(), names.end()};
}

}  // namespace firn
