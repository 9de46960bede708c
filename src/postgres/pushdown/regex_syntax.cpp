#include "postgres/pushdown/regex_syntax.h"

#include <algorithm>
#include <charconv>
#include <format>

#include "common/text.h"
#include "postgres/pg/support.h"

extern "C" {
#include "regex/regex.h"
}

namespace firn {
namespace {

using NodeKind = RegexNode::Kind;

// RE2 spells counted repeats out, and refuses a program that is too large.
constexpr size_t kLongestPattern = 1000;
constexpr int kMostSpeltOutCharacters = 1000;
constexpr int kDeepestGroup = 20;

struct Untranslatable {};

// PostgreSQL's own compilation of a pattern.
class CompiledRegex {
 public:
  CompiledRegex(std::string_view pattern, bool ignores_case, Oid collation) {
    std::vector<pg_wchar> wide(pattern.size() + 1);
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size.
    const size_t length = pg_mb2wchar_with_len(pattern.data(), wide.data(), static_cast<int>(pattern.size()));
    const int flags = REG_ADVANCED | (ignores_case ? REG_ICASE : 0);
    if (Pg(pg_regcomp, &regex_, wide.data(), length, flags, collation) != REG_OKAY) throw Untranslatable();
  }
  CompiledRegex(const CompiledRegex&) = delete;
  CompiledRegex& operator=(const CompiledRegex&) = delete;
  ~CompiledRegex() { pg_regfree(&regex_); }

  bool Matches(pg_wchar character) {
    return Pg([&] { return pg_regexec(&regex_, &character, 1, 0, nullptr, 0, nullptr, 0); }) == REG_OKAY;
  }

 private:
  regex_t regex_{};
};

bool IsAsciiByte(char byte) { return (byte & 0x80) == 0; }
bool IsAsciiAlphanumeric(char byte) {
  return (byte >= '0' && byte <= '9') || (byte >= 'A' && byte <= 'Z') || (byte >= 'a' && byte <= 'z');
}

RegexNode AnyOf(const CharacterSet& characters) {
  std::string ranges;
  for (size_t first = 0; first < kBeyondAscii; ++first) {
    if (!characters[first]) continue;
    size_t last = first;
    while (last + 1 < kBeyondAscii && characters[last + 1]) ++last;
    ranges += std::format("\\x{:02x}-\\x{:02x}", first, last);
    first = last;
  }
  if (characters[kBeyondAscii]) ranges += R"(\x80-\x{10ffff})";
  if (ranges.empty()) throw Untranslatable();
  return {.kind = NodeKind::kCharacter, .characters = characters, .re2 = "[" + ranges + "]"};
}

// How many characters it has once its repeats are spelt out.
int SpeltOutSize(const RegexNode& node) {
  int size = node.parts.empty() ? 1 : 0;
  for (const RegexNode& part : node.parts) size += SpeltOutSize(part);
  if (node.kind == NodeKind::kRepeat) size *= std::max({node.least, node.most, 1});
  if (size > kMostSpeltOutCharacters) throw Untranslatable();
  return size;
}

// It need not find every fault of a pattern, since PostgreSQL compiles that afterwards.
class RegexParser {
 public:
  RegexParser(std::string_view pattern, bool ignores_case, Oid collation)
      : rest_(pattern), ignores_case_(ignores_case), collation_(collation) {}

  ParsedRegex Parse() {
    RegexNode root = Alternatives(0);
    if (!rest_.empty()) throw Untranslatable();
    SpeltOutSize(root);
    return {std::move(root), is_for_ascii_only_};
  }

 private:
  bool Skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view Take(size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  RegexNode Alternatives(int depth) {
    if (depth > kDeepestGroup) throw Untranslatable();
    RegexNode all{NodeKind::kAlternatives};
    do {
      RegexNode& branch = all.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') branch.parts.push_back(Repeated(Atom(depth)));
    } while (Skip("|"));
    return all.parts.size() == 1 ? all.parts[0] : all;
  }

  int Count() {
    int count = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), count);
    if (error != std::errc() || count < 0) throw Untranslatable();
    Take(end - rest_.begin());
    return count;
  }

  RegexNode Repeated(RegexNode atom) {
    RegexNode repeat{NodeKind::kRepeat};
    if (Skip("{")) {
      repeat.least = repeat.most = Count();
      if (Skip(",")) repeat.most = rest_.starts_with('}') ? RegexNode::kUnbounded : Count();
      if (!Skip("}") || repeat.most == 0) throw Untranslatable();
    } else if (Skip("+")) {
      repeat.least = 1;
    } else if (Skip("?")) {
      repeat.most = 1;
    } else if (!Skip("*")) {
      return atom;
    }
    // PostgreSQL may take seconds to compile a repeat of what may be empty, and would do so for each attempt of ours.
    if (MayBeEmpty(atom)) throw Untranslatable();
    repeat.is_greedy = !Skip("?");
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  RegexNode Atom(int depth) {
    if (Skip("^")) return {NodeKind::kStart};
    if (Skip("$")) return {NodeKind::kEnd};
    if (Skip(".")) return AnyOf(CharacterSet().set());
    if (rest_.starts_with('[')) return Bracket();
    if (rest_.starts_with('\\')) return Escape();
    if (!Skip("(")) return Literal();
    const bool captures = !Skip("?:");
    RegexNode inside = Alternatives(depth + 1);
    if (!Skip(")")) throw Untranslatable();
    return {captures ? NodeKind::kCapture : NodeKind::kSequence, {std::move(inside)}};
  }

  RegexNode Literal() {
    if (std::string_view("*+?{").find(rest_[0]) != std::string_view::npos) throw Untranslatable();
    const std::string_view character = Take(Utf8Prefix(rest_, 1).size());
    if (ignores_case_ && (IsAsciiAlphanumeric(character[0]) || character.size() > 1)) return ByCollation(character);
    if (character.size() == 1) return AnyOf(CharacterSet().set(character[0]));
    return {
        .kind = NodeKind::kCharacter, .characters = CharacterSet().set(kBeyondAscii), .re2 = std::string(character)};
  }

  RegexNode Escape() {
    const std::string_view escape = Take(2);
    const char name = escape.back();
    if (IsAsciiByte(name) && !IsAsciiAlphanumeric(name)) return AnyOf(CharacterSet().set(name));
    if (std::string_view("nrt").find(name) != std::string_view::npos) return AnyOf(AsciiMatchedBy(escape));
    if (std::string_view("dDsSwW").find(name) != std::string_view::npos) return ByCollation(escape);
    throw Untranslatable();
  }

  RegexNode Bracket() {
    const bool is_negated = rest_.starts_with("[^");
    bool is_plain = !ignores_case_;
    size_t end = is_negated ? 2 : 1;
    for (const size_t first = end; end < rest_.size() && (rest_[end] != ']' || end == first); ++end) {
      const std::string_view next = rest_.substr(end);
      if (next.starts_with("[.") || next.starts_with("[=") || next.starts_with("[:<") || next.starts_with("[:>") ||
          next.starts_with("\\c")) {
        throw Untranslatable();
      }
      if (next.starts_with("[:")) {
        end = std::min(rest_.find(":]", end + 2), rest_.size()) + 1;
        is_plain = false;
      } else if (next.starts_with('\\') && next.size() > 1) {
        ++end;
        is_plain &= IsAsciiByte(next[1]) && !IsAsciiAlphanumeric(next[1]);
      }
      is_plain &= IsAsciiByte(next[0]);
    }
    const std::string_view bracket = Take(end + 1);
    return is_plain ? AnyOf(AsciiMatchedBy(bracket).set(kBeyondAscii, is_negated)) : ByCollation(bracket);
  }

  RegexNode ByCollation(std::string_view atom) {
    is_for_ascii_only_ = true;
    return AnyOf(AsciiMatchedBy(atom));
  }

  CharacterSet AsciiMatchedBy(std::string_view atom) const {
    CompiledRegex regex(atom, ignores_case_, collation_);
    CharacterSet characters;
    for (pg_wchar character = 1; character < kBeyondAscii; ++character)
      characters[character] = regex.Matches(character);
    return characters;
  }

  std::string_view rest_;
  const bool ignores_case_;
  const Oid collation_;
  bool is_for_ascii_only_ = false;
};

}  // namespace

bool MayBeEmpty(const RegexNode& node) {
  if (node.kind == NodeKind::kCharacter) return false;
  if (node.kind == NodeKind::kAlternatives) return std::ranges::any_of(node.parts, MayBeEmpty);
  return (node.kind == NodeKind::kRepeat && node.least == 0) || std::ranges::all_of(node.parts, MayBeEmpty);
}

std::optional<ParsedRegex> ParseRegex(const std::string& pattern, bool ignores_case, Oid collation) try {
  if (pattern.size() > kLongestPattern) return std::nullopt;
  ParsedRegex regex = RegexParser(pattern, ignores_case, collation).Parse();
  const CompiledRegex valid(pattern, ignores_case, collation);
  return regex;
} catch (const Untranslatable&) {
  return std::nullopt;
}

std::string ToRe2(const RegexNode& node) {
  std::vector<std::string> parts;
  parts.reserve(node.parts.size());
  for (const RegexNode& part : node.parts) parts.push_back(ToRe2(part));
  switch (node.kind) {
    case NodeKind::kCharacter:
      return node.re2;
    case NodeKind::kStart:
      return "^";
    case NodeKind::kEnd:
      return "$";
    case NodeKind::kSequence:
      return Join(parts, "");
    case NodeKind::kAlternatives:
      return "(?:" + Join(parts, "|") + ")";
    case NodeKind::kCapture:
      return "(" + parts[0] + ")";
    case NodeKind::kRepeat:
      break;
  }
  const std::string most = node.most == RegexNode::kUnbounded ? "" : std::to_string(node.most);
  return std::format("(?:{}){{{},{}}}", parts[0], node.least, most);
}

}  // namespace firn
