#include "postgres/files/csv_dialect.h"

#include <algorithm>
#include <format>
#include <tuple>

#include "common/text.h"
#include "postgres/files/csv_header.h"

namespace firn {
namespace {

constexpr size_t kSampleLines = 200;

bool HasCommasOnlyInValues(const CsvSample& sample) {
  return std::ranges::all_of(sample.records, [](const CsvRecord& record) {
    return std::ranges::all_of(record.cells, [](const Cell& cell) {
      return cell.text.find(',') == std::string::npos || ShapeOf(cell) > Shape::kWord;
    });
  });
}

// The delimiter that shows the table's names; else that which gives the most even rows; else the table's width.
CsvSample ChooseDelimiter(const std::deque<Line>& lines, CsvSplitter splitter, const FileOptions& options,
                          const std::vector<std::string>& expected) {
  const auto rank = [&](const CsvSample& sample) {
    const bool has_width = sample.width == expected.size();
    const bool splits = sample.width > 1 || (has_width && sample.delimiter == ',');
    return std::tuple(splits, FindNamedHeader(sample, expected) != nullptr, sample.share, has_width);
  };
  CsvSample best(lines, splitter);
  std::optional<char> rival;
  for (const char delimiter : std::string_view("|;\t")) {
    splitter.delimiter = delimiter;
    CsvSample sample(lines, splitter);
    if (sample.width <= 1 || rank(sample) < rank(best)) continue;
    const bool is_tie = rank(sample) == rank(best);
    const bool ties_with_comma = is_tie && best.delimiter == ',';
    if (ties_with_comma && options.format && !expected.empty()) continue;  // As COPY's FORMAT csv does.
    // Tabs seldom stand in text, and commas often stand in numbers.
    const bool wins = !is_tie || delimiter == '\t' || (ties_with_comma && HasCommasOnlyInValues(sample));
    rival = wins ? std::nullopt : std::optional(delimiter);
    if (wins) best = std::move(sample);
  }
  if (!rival) return best;
  throw Error(sqlstate::kBadCopyFormat, "cannot tell the delimiter at " + Place(splitter.url, best.records[0].line),
              std::format("The lines split evenly at both \"{}\" and \"{}\".", best.delimiter, *rival),
              "Give the option delimiter.");
}

bool HasSpaceAfterDelimiters(const std::deque<Line>& lines, int64_t first_line, char delimiter) {
  const auto first = std::ranges::find(lines, first_line, &Line::number);
  const auto is_spaced = [](const std::string& part) { return part.starts_with(' '); };
  const std::vector<std::string> parts = Split(first->text, delimiter);
  return parts.size() > 1 && std::all_of(parts.begin() + 1, parts.end(), is_spaced);
}

}  // namespace

CsvDialect DetectCsvDialect(LineReader& lines, const FileOptions& options, const std::vector<std::string>& expected,
                            Notes& notes) {
  Line skipped;
  for (int i = 0; i < options.skip.value_or(0) && lines.Next(skipped);) ++i;
  std::optional<char> delimiter = options.delimiter;
  // Excel's way to name the delimiter.
  if (const auto& first = lines.Peek(1); !first.empty() && first[0].text.starts_with("sep=") &&
                                         first[0].text.find_first_of("\r\n") == 5 && lines.Next(skipped)) {
    delimiter = delimiter.value_or(skipped.text[4]);
  }
  CsvDialect layout{{lines.url(), delimiter.value_or(','), options.quote, options.escape.value_or(options.quote),
                     options.null, options.default_marker}};
  const std::deque<Line>& start = lines.Peek(kSampleLines);
  const CsvSample sample =
      delimiter ? CsvSample(start, layout.splitter) : ChooseDelimiter(start, layout.splitter, options, expected);
  layout.splitter.delimiter = sample.delimiter;
  if (sample.records.empty()) return layout;

  const CsvRecord* header = FindHeader(sample, options, expected, lines.url(), notes);
  const CsvRecord& first = header != nullptr ? *header : sample.records[0];
  layout.width = first.cells.size();
  layout.splitter.has_space_after_delimiter =
      !options.delimiter && HasSpaceAfterDelimiters(lines.Peek(0), first.line, sample.delimiter);
  if (header == nullptr) return layout;
  layout.header_line = header->line;
  if (header != sample.records.data())
    notes.insert("skipped the lines above the header at " + Place(lines.url(), header->line));
  while (lines.Peek(1)[0].number < header->line) lines.Next(skipped);
  return layout;
}

}  // namespace firn
