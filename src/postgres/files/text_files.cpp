// CSV and JSON files are read twice: any row may decide a column's type, or how its dates and numbers are written.

#include <map>

#include "common/text.h"
#include "postgres/files/column_profile.h"
#include "postgres/files/file_rows.h"
#include "postgres/files/json_reader.h"

namespace firn {
namespace {

class TextFiles : public FileRows {
 public:
  TextFiles(std::vector<std::string> urls, FileFormat format, FileOptions options, std::vector<std::string> expected)
      : urls_(std::move(urls)),
        is_csv_(format == FileFormat::kCsv),
        options_(std::move(options)),
        expected_(std::move(expected)) {
    folds_names_ = is_csv_;
    std::set<std::string> keys;
    for (const std::string& name : expected_) {
      if (!keys.insert(NameKey(name)).second) exact_keys_.insert(NameKey(name));
    }
    while (!Survey()) continue;
  }

  bool Next(Values& values) override {
    while (!reader_ || !reader_->Next(own_cells_)) {
      if (next_file_ == urls_.size()) return false;
      OpenNextFile();
      conventions_.clear();
      for (const TargetColumn& target : targets_)
        conventions_.push_back(profiles_[kept_[*target.source]].ConventionOf(next_file_ - 1, options_));
    }
    if (!PlaceCells()) {
      throw Error(sqlstate::kBadCopyFormat, Quoted(file) + " changed while it was read", {}, "Read it again.");
    }
    values.resize(targets_.size());
    for (size_t i = 0; i < targets_.size(); ++i) {
      Locating(targets_[i],
               [&] { values[i] = ValueOf(cells_[kept_[*targets_[i].source]], targets_[i], conventions_[i]); });
    }
    return true;
  }

 private:
  // False if it has to start again, because two keys that it took for one column have turned out to be two.
  bool Survey() {
    profiles_.clear();
    columns_.clear();
    notes_.clear();
    for (next_file_ = 0; next_file_ < urls_.size();) {
      for (OpenNextFile(); reader_->Next(own_cells_);) {
        if (!PlaceCells()) return false;
        for (size_t i = 0; i < profiles_.size(); ++i) profiles_[i].Add(cells_[i], file, line, options_);
      }
      for (ColumnProfile& profile : profiles_) profile.FinishFile(next_file_ - 1, options_, reader_->delimiter);
    }
    for (size_t i = 0; i < profiles_.size(); ++i) {
      if (has_names_ && profiles_[i].name.empty() && profiles_[i].is_empty()) continue;  // A stray delimiter.
      kept_.push_back(i);
      names_.push_back(profiles_[i].name);
    }
    return true;
  }

  std::string InferType(size_t column, const TypeHome& /*home*/) override {
    return profiles_[kept_[column]].InferType(notes_);
  }

  void Begin() override {
    for (const TargetColumn& target : targets_) profiles_[kept_[*target.source]].CheckReadable(target.kind, notes_);
    reader_ = nullptr;
    next_file_ = 0;
  }

  // A name's key, and how often the file had that before. Records of JSON may each spell a name in their own way.
  std::pair<std::string, int> IdentityOf(const std::string& name) {
    if (is_csv_) return {AsciiLower(name), repeats_[AsciiLower(name)]++};
    return exact_keys_.contains(NameKey(name)) ? std::pair(name, 1) : std::pair(NameKey(name), 0);
  }

  // Finds the columns of the reader's new names among those of all files.
  void PlaceColumns() {
    for (size_t i = places_.size(); i < reader_->names.size(); ++i) {
      const std::string& name = reader_->names[i];
      const auto [entry, is_new] = columns_.try_emplace(IdentityOf(name), profiles_.size());
      if (is_new) profiles_.emplace_back().name = name;
      if (const std::string& first = profiles_[entry->second].name; !is_csv_ && first != name)
        notes_.insert("took the keys " + Quoted(first) + " and " + Quoted(name) + " for one column");
      if (profiles_.size() > MaxHeapAttributeNumber) {
        throw Error(sqlstate::kProgramLimitExceeded, Quoted(file) + " has more columns than a table can have");
      }
      places_.push_back(entry->second);
    }
  }

  void OpenNextFile() {
    file = urls_[next_file_++];
    reader_ = is_csv_ ? ReadCsv(file, options_, expected_, notes_) : ReadJson(file, options_, notes_);
    const size_t known = profiles_.size();
    places_.clear();
    repeats_.clear();
    PlaceColumns();
    if (reader_->names.empty()) return;
    if (known > 0 && (profiles_.size() != known || places_.size() != known || reader_->has_names != has_names_)) {
      throw Error(sqlstate::kBadCopyFormat, Quoted(file) + " has other columns than the files before it", {},
                  "Load those files apart from each other.");
    }
    has_names_ = reader_->has_names;
  }

  // False if the record has two keys for one column. From then on they are told apart.
  bool PlaceCells() {
    const auto is_given = [](const Cell& cell) { return cell.kind != Cell::Kind::kNull || !cell.text.empty(); };
    CheckForInterrupts();
    line = reader_->line;
    PlaceColumns();
    cells_.resize(profiles_.size());
    for (Cell& cell : cells_) {
      cell.kind = Cell::Kind::kNull;
      cell.text.clear();
    }
    bool is_placed = true;
    for (size_t i = 0; i < own_cells_.size(); ++i) {
      if (!is_given(own_cells_[i])) continue;
      if (is_given(cells_[places_[i]])) {
        exact_keys_.insert(NameKey(reader_->names[i]));
        is_placed = false;
      }
      std::swap(cells_[places_[i]], own_cells_[i]);
    }
    return is_placed;
  }

  std::optional<std::string> ValueOf(const Cell& cell, const TargetColumn& target, const Convention& convention) const {
    using enum Cell::Kind;
    if (cell.kind == kDefault) return std::string(kDefaultValue);
    if (cell.kind == kNull) return target.forces_not_null ? std::optional(options_.null) : std::nullopt;
    if (target.forces_null && cell.text == options_.null) return std::nullopt;
    const bool keeps_blanks =
        target.kind == TargetType::Kind::kText || (cell.kind == kString && target.kind == TargetType::Kind::kJson);
    if (!keeps_blanks && Trimmed(cell.text).empty()) return std::nullopt;
    return Convert(cell, target, convention);
  }

  const std::vector<std::string> urls_;
  const bool is_csv_;
  const FileOptions options_;
  const std::vector<std::string> expected_;
  std::vector<ColumnProfile> profiles_;
  std::map<std::pair<std::string, int>, size_t> columns_;
  std::set<std::string> exact_keys_;  // Those that more than one column has.
  std::vector<size_t> kept_;
  std::vector<Convention> conventions_;

  size_t next_file_ = 0;
  std::unique_ptr<RecordReader> reader_;
  std::map<std::string, int> repeats_;
  std::vector<size_t> places_;
  std::vector<Cell> own_cells_;
  std::vector<Cell> cells_;
};

}  // namespace

std::unique_ptr<FileRows> OpenTextFiles(std::vector<std::string> urls, FileFormat format, const FileOptions& options,
                                        const std::vector<std::string>& expected) {
  return std::make_unique<TextFiles>(std::move(urls), format, options, expected);
}

}  // namespace firn
