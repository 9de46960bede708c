// CSV and JSON files are read twice: any row may decide a column's type, or how its dates and numbers are written.

#include <map>
#include <nlohmann/json.hpp>

#include "common/text.h"
#include "postgres/files/column_profile.h"
#include "postgres/files/file_rows.h"
#include "postgres/files/spellings.h"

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
    Survey();
  }

  bool Next(Values& values) override {
    if (!NextRecord()) return false;
    values.resize(targets_.size());
    for (size_t i = 0; i < targets_.size(); ++i) {
      Locating(targets_[i],
               [&] { values[i] = Convert(cells_[kept_[*targets_[i].source]], targets_[i], conventions_[i]); });
    }
    return true;
  }

 private:
  struct Convention {
    char decimal = '.';
    bool day_first = true;
  };

  void Survey() {
    while (NextRecord()) {
      for (size_t i = 0; i < profiles_.size(); ++i) profiles_[i].Add(cells_[i], file, line, options_);
    }
    for (size_t i = 0; i < profiles_.size(); ++i) {
      for (const ColumnProfile& other : profiles_) profiles_[i].Consult(other);
      if (has_names_ && profiles_[i].name.empty() && profiles_[i].is_empty()) continue;  // A stray delimiter.
      kept_.push_back(i);
      names_.push_back(profiles_[i].name);
    }
  }

  std::string InferType(size_t column, const TypeHome& /*home*/) override {
    return profiles_[kept_[column]].InferType(options_, delimiter_, notes_);
  }

  void Begin() override {
    conventions_.clear();
    for (const TargetColumn& target : targets_) {
      const ColumnProfile& profile = profiles_[kept_[*target.source]];
      conventions_.push_back({target.is_number() ? profile.DecimalMark(options_, delimiter_) : '.',
                              !target.is_date() || profile.IsDayFirst(options_)});
    }
    reader_ = nullptr;
    next_file_ = 0;
  }

  // Finds the columns of the reader's new names among those of all files.
  void PlaceColumns() {
    for (size_t i = places_.size(); i < reader_->names.size(); ++i) {
      const std::string& name = reader_->names[i];
      const std::string key = is_csv_ ? AsciiLower(name) : name;
      const auto [entry, is_new] = columns_.try_emplace({key, repeats_[key]++}, profiles_.size());
      if (is_new) profiles_.emplace_back().name = name;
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
    if (delimiter_ != ';') delimiter_ = reader_->delimiter;
  }

  bool NextRecord() {
    while (!reader_ || !reader_->Next(own_cells_)) {
      if (next_file_ == urls_.size()) return false;
      OpenNextFile();
    }
    CheckForInterrupts();
    line = reader_->line;
    PlaceColumns();
    cells_.resize(profiles_.size());
    for (Cell& cell : cells_) cell.kind = Cell::Kind::kNull;
    for (size_t i = 0; i < own_cells_.size(); ++i) std::swap(cells_[places_[i]], own_cells_[i]);
    return true;
  }

  std::optional<std::string> Convert(const Cell& cell, const TargetColumn& target, Convention convention) const {
    using enum Cell::Kind;
    if (cell.kind == kNull) return std::nullopt;
    if (cell.text.find('\0') != std::string::npos) {
      throw Error(sqlstate::kCharacterNotInRepertoire, "PostgreSQL cannot hold the zero byte", {},
                  "Remove it from the file.");
    }
    if (cell.kind == kNested) return target.FromJson(cell.text);
    if (cell.kind == kString && target.is_json()) return nlohmann::json(cell.text).dump();
    if (target.is_text()) return cell.text;
    const std::string_view text = Trimmed(cell.text);
    if (text.empty()) return std::nullopt;
    if (target.is_number()) {
      const char decimal = cell.kind == kNumber ? '.' : convention.decimal;
      if (const auto number = ParseNumber(text, decimal)) return target.Fit(number->plain);
      if (decimal == '.' || text.find('.') == std::string_view::npos) return std::string(text);
      throw Error(sqlstate::kInvalidText, "invalid number " + Quoted(text), "The decimal mark is a comma here.");
    }
    if (!target.is_date()) return cell.text;
    if (const auto date = ParseDate(text, convention.day_first, options_.day_first.has_value()))
      return target.Fit(date->iso);
    // PostgreSQL knows more forms, but would settle the order of these by the session's DateStyle.
    if (text.find_first_not_of("0123456789") > 2 || std::isdigit(static_cast<unsigned char>(text[0])) == 0)
      return std::string(text);
    throw Error(sqlstate::kInvalidDatetimeFormat, "invalid or ambiguous date " + Quoted(text), {},
                "If it is a date, give the option date_order as 'DMY' or 'MDY'.");
  }

  const std::vector<std::string> urls_;
  const bool is_csv_;
  const FileOptions options_;
  const std::vector<std::string> expected_;
  char delimiter_ = ',';
  std::vector<ColumnProfile> profiles_;
  std::map<std::pair<std::string, int>, size_t> columns_;  // By name, and how often a file had that name before.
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
