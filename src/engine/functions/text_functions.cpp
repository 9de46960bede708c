// UTF-8 text, where DuckDB's functions count or match differently.

#include <algorithm>
#include <ranges>

#include "common/text.h"
#include "engine/functions/registry.h"
#include "protocol/engine_values.h"

namespace firn::engine {
namespace {

using protocol::CaseEntry;
using Text = std::string_view;

constexpr uint32_t kCapitalSigma = 0x3a3;

int64_t Length(Text text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

bool IsAscii(Text text) {
  char seen = 0;
  for (const char byte : text) seen = static_cast<char>(seen | byte);
  return (seen & 0x80) == 0;
}

Text Skip(Text text, int64_t count) { return text.substr(Utf8Prefix(text, std::max<int64_t>(count, 0)).size()); }
Text First(Text text) { return Utf8Prefix(text, 1); }

Text Substring(Text text, int64_t start, int64_t count) {
  if (count < 0) throw Error(sqlstate::kSubstringError, "negative substring length not allowed");
  return Utf8Prefix(Skip(text, start - 1), std::max<int64_t>(start + count - std::max<int64_t>(start, 1), 0));
}

Text Trim(Text text, Text characters, bool at_start, bool at_end) {
  while (at_start && !text.empty() && characters.find(First(text)) != Text::npos) text = Skip(text, 1);
  while (at_end && !text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && (text[last] & 0xc0) == 0x80) --last;
    if (characters.find(text.substr(last)) == Text::npos) break;
    text = text.substr(0, last);
  }
  return text;
}

Text SplitPart(Text text, Text separator, int64_t number) {
  if (number == 0) throw Error(sqlstate::kInvalidParameterValue, "field position must not be zero");
  std::vector<Text> parts;
  while (!separator.empty()) {
    const size_t end = text.find(separator);
    if (end == Text::npos) break;
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.push_back(text);
  const int64_t index = number > 0 ? number - 1 : std::ssize(parts) + number;
  return index >= 0 && index < std::ssize(parts) ? parts[index] : "";
}

// After a mismatch, matching resumes at the last %, which then consumes one more character.
bool Like(Text text, Text pattern) {
  std::optional<std::pair<Text, Text>> retry;
  while (!text.empty()) {
    if (pattern.starts_with('%')) {
      pattern.remove_prefix(1);
      retry.emplace(text, pattern);
      continue;
    }
    const bool is_escaped = pattern.starts_with('\\');
    if (is_escaped && pattern.size() == 1)
      throw Error(sqlstate::kInvalidEscapeSequence, "LIKE pattern must not end with escape character");
    const Text wanted = First(pattern.substr(is_escaped ? 1 : 0));
    if (First(text) == wanted || (wanted == "_" && !is_escaped)) {
      text = Skip(text, 1);
      pattern.remove_prefix(wanted.size() + (is_escaped ? 1 : 0));
    } else if (retry) {
      retry->first = Skip(retry->first, 1);
      text = retry->first;
      pattern = retry->second;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('%') == Text::npos;
}

// upper or lower, by a table of protocol::CaseEntry that the backend made from the collation.
class CaseMap {
 public:
  explicit CaseMap(Text entries) : entries_(entries) {}

  std::string Apply(Text text) const {
    std::string result;
    result.reserve(text.size());
    bool follows_letter = false;
    while (!text.empty()) {
      const size_t size = (text[0] & 0x80) == 0 ? 1 : First(text).size();
      // The table starts with all 128 ASCII characters.
      const CaseEntry entry = size == 1 ? At(text[0] & 0x7f) : Find(text.substr(0, size));
      text.remove_prefix(size);
      // At the end of a word, the lower case of a Greek sigma is the final form.
      if (entry.code_point == kCapitalSigma && follows_letter && !StartsWithLetter(text)) {
        result += "\u03c2";
      } else if (entry.length == 1) {
        result += entry.replacement[0];
      } else {
        result.append(entry.replacement.data(), entry.length);
      }
      if (entry.role != CaseEntry::Role::kIgnorable) follows_letter = entry.role == CaseEntry::Role::kCased;
    }
    return result;
  }

 private:
  CaseEntry At(size_t index) const { return Load<CaseEntry>(entries_.data() + index * sizeof(CaseEntry)); }

  // A character that the table lacks maps to itself.
  CaseEntry Find(Text character) const {
    uint32_t code_point =
        static_cast<unsigned char>(character[0]) & (character.size() == 1 ? 0x7f : 0x7f >> character.size());
    for (const char next : character.substr(1)) code_point = code_point << 6 | (next & 0x3f);
    const auto indexes = std::views::iota(size_t{0}, entries_.size() / sizeof(CaseEntry));
    const size_t index =
        std::ranges::lower_bound(indexes, code_point, {}, [&](size_t i) { return At(i).code_point; }) - indexes.begin();
    if (index < indexes.size() && At(index).code_point == code_point) return At(index);
    CaseEntry same{.length = static_cast<uint8_t>(character.size())};
    character.copy(same.replacement.data(), character.size());
    return same;
  }

  bool StartsWithLetter(Text text) const {
    while (!text.empty() && Find(First(text)).role == CaseEntry::Role::kIgnorable) text = Skip(text, 1);
    return !text.empty() && Find(First(text)).role == CaseEntry::Role::kCased;
  }

  Text entries_;
};

}  // namespace

void AddTexts(Registry& registry) {
  registry.AddFallible("pg_substring",
                       [](Text text, int32_t start, int32_t count) { return Substring(text, start, count); });
  registry.Add("pg_substring", [](Text text, int32_t start) { return Skip(text, int64_t{start} - 1); });
  registry.Add("pg_left", [](Text text, int32_t count) {
    return Utf8Prefix(text, std::max<int64_t>(count < 0 ? Length(text) + count : count, 0));
  });
  registry.Add("pg_right", [](Text text, int32_t count) {
    if (count == std::numeric_limits<int32_t>::min()) return text;  // PostgreSQL's negation of it wraps around.
    return Skip(text, count < 0 ? -count : Length(text) - count);
  });
  registry.Add("pg_trim", [](Text text, Text characters, bool at_start, bool at_end) {
    return Trim(text, characters, at_start, at_end);
  });
  registry.Add("pg_is_ascii", [](Text text) { return IsAscii(text); });
  registry.Add("pg_unpad", [](Text text) { return text.substr(0, text.find_last_not_of(' ') + 1); });
  registry.AddFallible("pg_split_part",
                       [](Text text, Text separator, int32_t number) { return SplitPart(text, separator, number); });
  registry.AddFallible("pg_like", [](Text text, Text pattern) { return Like(text, pattern); });
  registry.Add("pg_case", [](Text text, Blob map) { return CaseMap(map.bytes).Apply(text); });
}

}  // namespace firn::engine
