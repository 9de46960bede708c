#include "postgres/files/csv_header.h"

#include <algorithm>
#include <span>

namespace firn {
namespace {

constexpr size_t kLatestHeader = 30;
constexpr size_t kLongName = NAMEDATALEN - 4;  // Such a name may have been cut.

using Records = std::span<const CsvRecord>;

size_t CountNames(const CsvRecord& record, const std::vector<std::string>& expected) {
  std::set<std::string> keys;
  std::vector<std::string> starts;
  for (const std::string& name : expected) {
    keys.insert(NameKey(name));
    if (name.size() >= kLongName) starts.push_back(NameKey(name));
  }
  return std::ranges::count_if(record.cells, [&](const Cell& cell) {
    const std::string key = NameKey(cell.text);
    return keys.contains(key) || std::ranges::any_of(starts, [&](const auto& start) { return key.starts_with(start); });
  });
}

// What the records below say about the first. Over a column of numbers or dates, a word speaks for a header, and one
// more such value against it. A year or a date over other values may be either.
struct Evidence {
  explicit Evidence(Records records) {
    for (size_t column = 0; column < records[0].cells.size(); ++column) {
      const Shape shape = ShapeOf(records[0].cells[column]);
      int typed_lead = 0;
      bool is_alone = true;
      for (const CsvRecord& record : records.subspan(1)) {
        const Shape below = column < record.cells.size() ? ShapeOf(record.cells[column]) : Shape::kBlank;
        typed_lead += below > Shape::kWord ? 1 : below == Shape::kWord ? -1 : 0;
        is_alone &= below != shape;
      }
      const bool may_be_label = (shape == Shape::kYear || shape == Shape::kDate) && is_alone && records.size() > 1;
      in_favour |= typed_lead > 0 && shape == Shape::kWord;
      in_doubt |= may_be_label || (typed_lead > 0 && shape == Shape::kPlaceholder);
      against |= shape > Shape::kWord && !may_be_label;
    }
  }

  bool ShowsHeader() const { return in_favour && !against && !in_doubt; }
  bool ShowsRow() const { return against && !in_favour; }
  bool IsSilent() const { return !in_favour && !against && !in_doubt; }

  bool in_favour = false;
  bool against = false;
  bool in_doubt = false;
};

class HeaderSearch {
 public:
  HeaderSearch(const CsvSample& sample, const FileOptions& options, const std::string& url, Notes& notes)
      : sample_(sample), records_(sample.records), options_(options), url_(url), notes_(notes) {}

  // A line that does not have the table's names is a header only if the user says so.
  const CsvRecord* ForTable(const std::vector<std::string>& expected) const {
    const CsvRecord* first = records_.data();
    const CsvRecord* named = FindNamedHeader(sample_, expected);
    if (named == first || (named != nullptr && !options_.skip && HasOnlyTitlesAbove(*named))) return named;
    if (options_.header == true) return first;
    if (named != nullptr && !options_.skip) RefuseTitle(*named);
    if (CountNames(*first, expected) > 0) RefuseHeader(*first);
    if (options_.format) return nullptr;  // As COPY's FORMAT csv does.
    if (!Evidence(records_).ShowsRow()) RefuseHeader(*first);
    return NoHeader();
  }

  const CsvRecord* ForNewTable() const {
    const Records table = options_.skip ? records_ : BelowTitles();
    if (options_.header == true) return table.data();
    const Evidence evidence(table);
    if (evidence.ShowsRow()) return NoHeader();
    if (evidence.IsSilent()) {
      notes_.insert("took " + Place(url_, table[0].line) + " as the header; header false loads it as a row");
    } else if (!evidence.ShowsHeader()) {
      RefuseHeader(table[0]);
    }
    return table.data();
  }

 private:
  [[noreturn]] void RefuseHeader(const CsvRecord& record) const {
    throw Error(sqlstate::kBadCopyFormat, "cannot tell whether " + Place(url_, record.line) + " is a header", {},
                "Give the option header as true or false, and skip for any lines above the table.");
  }

  [[noreturn]] void RefuseTitle(const CsvRecord& header) const {
    throw Error(sqlstate::kBadCopyFormat, "cannot tell whether the table starts at " + Place(url_, header.line),
                "What stands above it could be a title, the header or rows.",
                "Give the option skip as the number of lines above the table, which may be 0.");
  }

  const CsvRecord* NoHeader() const {
    notes_.insert("took " + Place(url_, records_[0].line) + " as a row; header true makes it the header");
    return nullptr;
  }

  bool HasOnlyTitlesAbove(const CsvRecord& header) const {
    if (&header == &records_[1] && header.follows_blank) return true;
    return std::all_of(records_.data(), &header,
                       [&](const CsvRecord& record) { return record.Filled() < header.Filled(); });
  }

  // A title has fewer cells than the table, and is skipped only above something that can be a header.
  Records BelowTitles() const {
    size_t widest = 0;
    for (const CsvRecord& record : records_) {
      if (record.cells.size() == sample_.width) widest = std::max(widest, record.Filled());
    }
    const auto is_sparse = [&](const CsvRecord& record) { return record.Filled() * 2 <= widest; };
    const auto is_title = [&](const CsvRecord& record) { return is_sparse(record) || record.cells.size() < widest; };
    const Records table(std::ranges::find_if_not(records_, is_title), records_.end());
    if (table.empty()) return records_;
    if (table.size() == records_.size()) return BelowFullTitle(table);

    const Evidence evidence(table);
    const bool is_padded = records_[0].cells.size() >= widest;
    const bool has_unnamed_index = is_padded && ShapeOf(records_[0].cells[0]) == Shape::kBlank && widest == 2;
    if (has_unnamed_index && !evidence.ShowsHeader()) return records_;
    if (evidence.against) {
      if (is_padded && !options_.header && !Evidence(records_).ShowsRow()) RefuseTitle(table[0]);
      return records_;
    }
    if (evidence.in_favour || table[0].follows_blank) return BelowFullTitle(table);
    // Among words alone, it must be unlike any row. "Smith, Ann" under "name" is one column.
    const bool stands_out =
        std::all_of(records_.begin(), table.begin(), is_sparse) && table.size() > 1 &&
        (is_padded ? std::ranges::none_of(table, is_sparse) : !table[0].cells.back().text.starts_with(' '));
    if (!stands_out) RefuseTitle(table[0]);
    return table;
  }

  // A title as wide as the table shows only in that the next line looks like a header too.
  Records BelowFullTitle(Records table) const {
    const Records rest = table.subspan(1);
    if (rest.empty() || rest[0].Filled() < table[0].Filled() || !Evidence(rest).ShowsHeader()) return table;
    if (!rest[0].follows_blank || rest[1].follows_blank || table.size() < records_.size()) RefuseTitle(rest[0]);
    return rest;
  }

  const CsvSample& sample_;
  const Records records_;
  const FileOptions& options_;
  const std::string& url_;
  Notes& notes_;
};

}  // namespace

const CsvRecord* FindNamedHeader(const CsvSample& sample, const std::vector<std::string>& expected) {
  for (size_t i = 0; !expected.empty() && i < std::min(sample.records.size(), kLatestHeader); ++i) {
    const CsvRecord& record = sample.records[i];
    const size_t matches = CountNames(record, expected);
    const bool is_no_chance = i == 0 || matches > 1 || (i == 1 && record.follows_blank);
    if (matches * 2 > std::min(record.Filled(), expected.size()) && is_no_chance) return &record;
  }
  return nullptr;
}

const CsvRecord* FindHeader(const CsvSample& sample, const FileOptions& options,
                            const std::vector<std::string>& expected, const std::string& url, Notes& notes) {
  if (options.header == false) return nullptr;
  const HeaderSearch search(sample, options, url, notes);
  return expected.empty() ? search.ForNewTable() : search.ForTable(expected);
}

}  // namespace firn
