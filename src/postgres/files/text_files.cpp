// The rows of CSV and JSON files.
//
// The last row of a file may decide a column's type, or whether 03/04/2026 in the first row is in March. So the files
// are normally read twice: the first pass builds a ColumnProfile of each column, and the second converts the values.
// A load of CSV skips the first pass if the table and the options leave it nothing to decide. JSON always needs it,
// because any record may bring a new key, and a column whose key is in no record gets its default instead of NULL.

#include <algorithm>
#include <map>

#include "common/text.h"
#include "postgres/files/column_profile.h"
#include "postgres/files/file_rows.h"
#include "postgres/files/json_reader.h"
#include "postgres/files/spellings.h"

namespace firn {
namespace {

// Whether the options say all that Convert needs to know about how values of this type are written.
bool OptionsGiveConvention(const TargetType& type, const FileOptions& options) {
  if (type.HasDecimalMark()) return options.decimal.has_value();
  if (type.kind == TargetType::Kind::kDate) return options.day_first.has_value();
  return std::ranges::all_of(type.members,
                             [&](const TargetType& member) { return OptionsGiveConvention(member, options); });
}

class TextFiles : public FileRows {
 public:
  TextFiles(std::vector<std::string> urls, FileFormat format, FileOptions options,
            const std::vector<TargetColumn>& targets, Purpose purpose)
      : urls_(std::move(urls)),
        is_csv_(format == FileFormat::kCsv),
        options_(std::move(options)),
        table_names_(NamesOf(targets)) {
    std::set<std::string> seen;
    for (const std::string& name : table_names_) {
      if (!seen.insert(NormalizedName(name)).second) exact_names_.insert(NormalizedName(name));
    }
    OpenNextFile();
    has_first_pass_ = purpose == Purpose::kForeignTable || NeedsFirstPass(targets);
    if (has_first_pass_) {
      while (!ProfileColumns()) StartOver();
    }
    for (size_t i = 0; i < profiles_.size(); ++i) {
      // A delimiter at the end of every line makes a column with neither a name nor values.
      if (has_names_ && profiles_[i].name.empty() && profiles_[i].is_empty()) continue;
      profile_of_name_.push_back(i);
      names_.push_back(profiles_[i].name);
    }
  }

  bool Next(Values& values) override {
    while (!reader_ || !reader_->Next(record_)) {
      if (!OpenNextFile()) return false;
    }
    if (!MapRecord()) {
      throw Error(sqlstate::kBadCopyFormat, Quoted(file) + " changed while it was read", {}, "Read it again.");
    }
    values.resize(targets_.size());
    for (size_t i = 0; i < targets_.size(); ++i)
      WithPlaceInErrors(targets_[i], [&] { values[i] = ValueFor(targets_[i]); });
    return true;
  }

 private:
  // Call it with the first file open. Its delimiter and header were detected from lines that the reader still holds.
  bool NeedsFirstPass(const std::vector<TargetColumn>& targets) const {
    if (!is_csv_ || targets.empty() || profiles_.empty()) return true;
    // Whether a column without a name is left out depends on whether any row has a value in it.
    if (has_names_ && std::ranges::any_of(reader_->names, &std::string::empty)) return true;
    return !std::ranges::all_of(targets,
                                [&](const TargetColumn& target) { return OptionsGiveConvention(target, options_); });
  }

  // The first pass. Returns false if it must start over, because MapRecord has split a column in two.
  bool ProfileColumns() {
    do {
      while (reader_->Next(record_)) {
        if (!MapRecord()) return false;
        for (size_t i = 0; i < profiles_.size(); ++i) profiles_[i].Add(cells_[i], file, line, options_);
      }
      for (ColumnProfile& profile : profiles_) profile.FinishFile(next_file_ - 1, options_, reader_->delimiter);
    } while (OpenNextFile());
    return true;
  }

  void StartOver() {
    profiles_.clear();
    profile_of_identity_.clear();
    notes_.clear();
    next_file_ = 0;
    OpenNextFile();
  }

  std::string InferType(size_t column, const TypeHome& /*home*/) override {
    return profiles_[profile_of_name_[column]].InferType(notes_);
  }

  void BeginRows() override {
    if (!has_first_pass_) return;  // The reader is still at the first row.
    for (const TargetColumn& target : targets_)
      profiles_[profile_of_name_[*target.source]].CheckUnambiguous(target, notes_);
    reader_ = nullptr;
    next_file_ = 0;
  }

  // What makes two names, in different files or JSON records, the same column. A CSV header may repeat a name, so the
  // number counts its earlier uses. For JSON, the number only keeps exact names apart from normalized ones.
  std::pair<std::string, int> IdentityOf(const std::string& name) {
    if (is_csv_) return {AsciiLower(name), uses_in_header_[AsciiLower(name)]++};
    return exact_names_.contains(NormalizedName(name)) ? std::pair(name, 1) : std::pair(NormalizedName(name), 0);
  }

  // Finds or adds a profile for each name that the reader has met since the last call.
  void MapNewFields() {
    for (size_t i = profile_of_field_.size(); i < reader_->names.size(); ++i) {
      const std::string& name = reader_->names[i];
      const auto [entry, is_new] = profile_of_identity_.try_emplace(IdentityOf(name), profiles_.size());
      if (is_new) profiles_.emplace_back().name = name;
      if (const std::string& first = profiles_[entry->second].name; !is_csv_ && first != name)
        notes_.insert("took the keys " + Quoted(first) + " and " + Quoted(name) + " for one column");
      if (profiles_.size() > MaxHeapAttributeNumber) {
        throw Error(sqlstate::kProgramLimitExceeded, Quoted(file) + " has more columns than a table can have");
      }
      profile_of_field_.push_back(entry->second);
    }
  }

  // Returns false after the last file.
  bool OpenNextFile() {
    if (next_file_ == urls_.size()) return false;
    file = urls_[next_file_++];
    reader_ = is_csv_ ? ReadCsv(file, options_, table_names_, notes_) : ReadJson(file, options_, notes_);
    const size_t known = profiles_.size();
    profile_of_field_.clear();
    uses_in_header_.clear();
    MapNewFields();
    if (reader_->names.empty()) return true;  // An empty file, or JSON, whose names come with its records.
    if (known > 0 &&
        (profiles_.size() != known || profile_of_field_.size() != known || reader_->has_names != has_names_)) {
      throw Error(sqlstate::kBadCopyFormat, Quoted(file) + " has other columns than the files before it", {},
                  "Load those files apart from each other.");
    }
    has_names_ = reader_->has_names;
    return true;
  }

  // Moves the cells of `record_` to `cells_`. Returns false if a JSON record has two keys, such as "name" and "Name",
  // that were taken for one column. They go into `exact_names_`, and are two columns once the pass starts over.
  bool MapRecord() {
    const auto is_given = [](const Cell& cell) { return cell.kind != Cell::Kind::kNull || !cell.text.empty(); };
    CheckForInterrupts();
    line = reader_->line;
    MapNewFields();
    cells_.resize(profiles_.size());
    for (Cell& cell : cells_) {
      cell.kind = Cell::Kind::kNull;
      cell.text.clear();
    }
    bool has_clash = false;
    for (size_t i = 0; i < record_.size(); ++i) {
      if (!is_given(record_[i])) continue;
      Cell& cell = cells_[profile_of_field_[i]];
      if (is_given(cell)) {
        exact_names_.insert(NormalizedName(reader_->names[i]));
        has_clash = true;
      }
      std::swap(cell, record_[i]);
    }
    return !has_clash;
  }

  std::optional<std::string> ValueFor(const TargetColumn& target) const {
    using enum Cell::Kind;
    const size_t column = profile_of_name_[*target.source];
    const Cell& cell = cells_[column];
    if (cell.kind == kDefault) return std::string(kDefaultValue);
    if (cell.kind == kNull) return target.forces_not_null ? std::optional(options_.null) : std::nullopt;
    if (target.forces_null && cell.text == options_.null) return std::nullopt;
    const bool keeps_blanks =
        target.kind == TargetType::Kind::kText || (cell.kind == kString && target.kind == TargetType::Kind::kJson);
    if (!keeps_blanks && Trimmed(cell.text).empty()) return std::nullopt;
    return Convert(cell, target,
                   has_first_pass_ ? profiles_[column].ConventionOf(next_file_ - 1, options_) : Convention(options_));
  }

  const std::vector<std::string> urls_;
  const bool is_csv_;
  const FileOptions options_;
  const std::vector<std::string> table_names_;
  bool has_first_pass_ = true;

  // The columns of all files together. Without a first pass, a profile has only its name.
  std::vector<ColumnProfile> profiles_;
  std::map<std::pair<std::string, int>, size_t> profile_of_identity_;
  std::vector<size_t> profile_of_name_;  // For each of `names_`.
  std::set<std::string> exact_names_;    // Normalized names that several columns share: only the spelling tells which.

  // The file that is being read.
  size_t next_file_ = 0;
  std::unique_ptr<RecordReader> reader_;
  std::map<std::string, int> uses_in_header_;
  std::vector<size_t> profile_of_field_;  // For each of the reader's names.
  std::vector<Cell> record_;              // In the reader's order.
  std::vector<Cell> cells_;               // In the order of `profiles_`.
};

}  // namespace

std::unique_ptr<FileRows> OpenTextFiles(std::vector<std::string> urls, FileFormat format, const FileOptions& options,
                                        const std::vector<TargetColumn>& targets, FileRows::Purpose purpose) {
  return std::make_unique<TextFiles>(std::move(urls), format, options, targets, purpose);
}

}  // namespace firn
