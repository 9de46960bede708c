#include "postgres/files/csv_layout.h"

#include <algorithm>
#include <format>
#include <map>

#include "common/text.h"
#include "postgres/files/spellings.h"

namespace firn {
namespace {

constexpr size_t kSampleLines = 200;
constexpr size_t kLatestHeader = 30;

bool IsBlank(const Cell& cell) { return cell.kind == Cell::Kind::kNull || Trimmed(cell.text).empty(); }

bool IsTyped(const Cell& cell) {
  const std::string_view text = Trimmed(cell.text);
  return ParseNumber(text, '.') || ParseNumber(text, ',') || ParseDate(text, true) || ParseDate(text, false) ||
         IsTimeOfDay(text) || IsBooleanWord(text);
}

struct Record {
  size_t Filled() const { return cells.size() - std::ranges::count_if(cells, IsBlank); }

  int64_t line = 0;
  std::vector<Cell> cells;
  bool follows_blank = false;
};

// The records of the first lines under one delimiter.
struct Sample {
  Sample(const std::deque<Line>& lines, CsvSplitter splitter) : delimiter(splitter.delimiter) {
    auto next = lines.begin();
    const auto next_line = [&](Line& line) { return next != lines.end() && (line = *next++, true); };
    std::map<size_t, size_t> counts;
    size_t tried = 0;
    for (Record record; next != lines.end();) {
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

  char delimiter;
  std::vector<Record> records;
  size_t width = 0;  // The commonest, and the share of the records that have it.
  double share = 0;
};

// Commas come last, since they also stand in text and numbers.
Sample ChooseDelimiter(const std::deque<Line>& lines, CsvSplitter splitter, std::optional<char> given) {
  splitter.delimiter = given.value_or(',');
  Sample best(lines, splitter);
  for (const char delimiter : given ? "" : std::string_view("|;\t")) {
    splitter.delimiter = delimiter;
    Sample sample(lines, splitter);
    if (sample.width > 1 && (best.width <= 1 || sample.share >= best.share)) best = std::move(sample);
  }
  return best;
}

bool HasSpaceAfterDelimiters(const std::deque<Line>& lines, int64_t first_line, char delimiter) {
  const auto first = std::ranges::find(lines, first_line, &Line::number);
  const auto is_spaced = [](const std::string& part) { return part.starts_with(' '); };
  const std::vector<std::string> parts = Split(first->text, delimiter);
  return parts.size() > 1 && std::all_of(parts.begin() + 1, parts.end(), is_spaced);
}

const Record* FindNamedHeader(const std::vector<Record>& records, const std::vector<std::string>& expected) {
  std::set<std::string> keys;
  for (const std::string& name : expected) keys.insert(NameKey(name));
  for (size_t i = 0; i < std::min(records.size(), kLatestHeader); ++i) {
    const size_t matches =
        std::ranges::count_if(records[i].cells, [&](const Cell& cell) { return keys.contains(NameKey(cell.text)); });
    if (matches * 2 > std::min(records[i].Filled(), keys.size()) && (i == 0 || matches > 1)) return &records[i];
  }
  return nullptr;
}

// Over a column of numbers or dates, a word speaks for a header, and one more such value against it.
struct Evidence {
  Evidence(const Record& candidate, const std::vector<Record>& records) {
    for (size_t column = 0; column < candidate.cells.size(); ++column) {
      int typed_lead = 0;
      for (const Record& record : records) {
        if (record.line <= candidate.line || column >= record.cells.size() || IsBlank(record.cells[column])) continue;
        typed_lead += IsTyped(record.cells[column]) ? 1 : -1;
      }
      if (IsBlank(candidate.cells[column])) continue;
      against |= IsTyped(candidate.cells[column]);
      in_favour |= typed_lead > 0 && !IsTyped(candidate.cells[column]);
    }
  }

  bool in_favour = false;
  bool against = false;
};

const Record* FindHeader(const Sample& sample, const FileOptions& options, const std::vector<std::string>& expected,
                         const std::string& url) {
  const std::vector<Record>& records = sample.records;
  if (options.header == false) return nullptr;
  const Record* named = FindNamedHeader(records, expected);
  if (named != nullptr && (!options.skip || named == records.data())) return named;

  // A title has few cells. It is skipped only with a reason to think that the header comes later.
  const size_t widest = std::ranges::max(records, {}, &Record::Filled).Filled();
  const auto full = std::ranges::find_if(records, [&](const Record& record) { return record.Filled() * 2 > widest; });
  const Evidence later(full == records.end() ? records[0] : *full, records);
  const bool has_title =
      !options.skip && full != records.end() && !later.against && (later.in_favour || full->follows_blank);
  const Record* candidate = has_title ? &*full : records.data();
  const Evidence evidence(*candidate, records);
  if (options.header == true || evidence.in_favour != evidence.against) {
    return options.header.value_or(evidence.in_favour) ? candidate : nullptr;
  }
  if (!evidence.against && expected.empty()) return candidate;
  if (!evidence.against && options.format) return nullptr;  // As COPY's FORMAT csv does.
  throw Error(sqlstate::kBadCopyFormat, "cannot tell whether " + Place(url, candidate->line) + " is a header", {},
              "Give the option header as true or false.");
}

}  // namespace

std::string NameKey(std::string_view name) {
  std::string key = AsciiLower(Trimmed(name));
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '.'; });
  return key;
}

CsvLayout FindCsvLayout(LineReader& lines, const FileOptions& options, const std::vector<std::string>& expected,
                        Notes& notes) {
  Line skipped;
  for (int i = 0; i < options.skip.value_or(0) && lines.Next(skipped);) ++i;
  std::optional<char> delimiter = options.delimiter;
  // Excel's way to name the delimiter.
  if (const auto& first = lines.Peek(1); !first.empty() && first[0].text.starts_with("sep=") &&
                                         first[0].text.find_first_of("\r\n") == 5 && lines.Next(skipped)) {
    delimiter = delimiter.value_or(skipped.text[4]);
  }
  CsvLayout layout{{lines.url(), ',', options.quote, options.escape.value_or(options.quote), options.null}};
  const Sample sample = ChooseDelimiter(lines.Peek(kSampleLines), layout.splitter, delimiter);
  layout.splitter.delimiter = sample.delimiter;
  if (sample.records.empty()) return layout;

  const Record* header = FindHeader(sample, options, expected, lines.url());
  const Record& first = header != nullptr ? *header : sample.records[0];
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
