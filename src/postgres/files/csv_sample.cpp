#include "postgres/files/csv_sample.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "postgres/files/spellings.h"

namespace firn {
namespace {

bool IsBlank(const Cell& cell) { return cell.kind != Cell::Kind::kText || Trimmed(cell.text).empty(); }

}  // namespace

size_t CsvRecord::Filled() const { return cells.size() - std::ranges::count_if(cells, IsBlank); }

CsvSample::CsvSample(const std::deque<Line>& lines, CsvSplitter splitter) : delimiter(splitter.delimiter) {
  auto next = lines.begin();
  const auto next_line = [&](Line& line) {
    if (next == lines.end()) return false;
    line = *next++;
    return true;
  };
  std::map<size_t, size_t> counts;
  size_t tried = 0;
  for (CsvRecord record; next != lines.end();) {
    try {
      record.line = splitter.Read(next_line, record.cells);
      if (!splitter.was_blank) ++counts[records.emplace_back(record).cells.size()];
      record.follows_blank = splitter.was_blank;
      tried += splitter.was_blank ? 0 : 1;
    } catch (const Error&) {
      ++tried;  // If this is the delimiter, reading will report it.
    }
  }
  for (const auto& [cells, count] : counts) {
    if (static_cast<double>(count) / static_cast<double>(tried) < share) continue;
    share = static_cast<double>(count) / static_cast<double>(tried);
    width = cells;
  }
}

Shape ShapeOf(const Cell& cell) {
  static const std::set<std::string> placeholders = {"n/a", "#n/a", "na", "nan", "null", "none", "-", "?", "\\n"};
  if (IsBlank(cell)) return Shape::kBlank;
  const std::string_view text = Trimmed(cell.text);
  if (ParseDate(text, true) || ParseDate(text, false)) return Shape::kDate;
  if (const auto number = ParseNumber(text, '.')) {
    const bool is_year = number->is_integer && text.size() == 4 && text >= "1800" && text < "2200";
    return is_year ? Shape::kYear : Shape::kValue;
  }
  if (ParseNumber(text, ',') || IsTimeOfDay(text) || IsBooleanWord(text)) return Shape::kValue;
  return placeholders.contains(AsciiLower(text)) ? Shape::kPlaceholder : Shape::kWord;
}

}  // namespace firn
