#include "postgres/pushdown/regex_translation.h"

#include <algorithm>
#include <ranges>

#include "postgres/pushdown/regex_syntax.h"

namespace firn {
namespace {

using NodeKind = RegexNode::Kind;

int CountCaptures(const RegexNode& node) {
  int count = node.kind == NodeKind::kCapture ? 1 : 0;
  for (const RegexNode& part : node.parts) count += CountCaptures(part);
  return count;
}

CharacterSet FirstCharacters(const RegexNode& node) {
  CharacterSet first = node.characters;
  for (const RegexNode& part : node.parts) {
    first |= FirstCharacters(part);
    if (node.kind == NodeKind::kSequence && !MayBeEmpty(part)) break;
  }
  return first;
}

// Whether the next character always decides which way the pattern goes, and it goes on rather than stop. Its matches
// from one place then lie along one path, and RE2 tries the longest first. `follow` is what may come after the node.
bool IsDeterministic(const RegexNode& node, CharacterSet follow) {
  if (node.kind == NodeKind::kStart || node.kind == NodeKind::kEnd) return false;
  if (node.kind == NodeKind::kRepeat) {
    const RegexNode& body = node.parts[0];
    const CharacterSet first = FirstCharacters(body);
    if (!node.is_greedy || (node.least != node.most && (first & follow).any())) return false;
    return IsDeterministic(body, node.most == 1 ? follow : follow | first);
  }
  CharacterSet taken;
  for (const RegexNode& part : node.parts | std::views::reverse) {
    const CharacterSet first = FirstCharacters(part);
    if (!IsDeterministic(part, follow)) return false;
    if (node.kind != NodeKind::kAlternatives) {
      follow = MayBeEmpty(part) ? follow | first : first;
    } else if (MayBeEmpty(part) || (taken & first).any()) {
      return false;
    }
    taken |= first;
  }
  return true;
}

bool IsRestOfText(const RegexNode& node) {
  return node.kind == NodeKind::kRepeat && node.least == 0 && node.most == RegexNode::kUnbounded &&
         node.parts[0].characters.all();
}

// Whether both libraries find the same match, and with `with_captures` the same groups in it.
bool MatchesAlike(const RegexNode& root, bool with_captures) {
  RegexNode all = root.kind == NodeKind::kSequence ? root : RegexNode{NodeKind::kSequence, {root}};
  if (!all.parts.empty() && all.parts.front().kind == NodeKind::kStart) all.parts.erase(all.parts.begin());
  const bool is_anchored = !all.parts.empty() && all.parts.back().kind == NodeKind::kEnd;
  if (is_anchored) all.parts.pop_back();

  // The captures, and the stretches between them. Within a match PostgreSQL makes each as long as it can, from the
  // left.
  std::vector<RegexNode> stretches(1);
  for (const RegexNode& part : all.parts) {
    const bool is_capture = part.kind == NodeKind::kCapture;
    if (with_captures && CountCaptures(part) > (is_capture ? 1 : 0)) return false;
    if (is_capture) stretches.insert(stretches.end(), {part, {}});
    if (!is_capture) stretches.back().parts.push_back(part);
  }
  if (IsDeterministic(all, {})) return true;
  // RE2 does the same if each is deterministic by itself. The whole match is the same if it must end where the text
  // does.
  const bool ends_with_text = is_anchored || (!all.parts.empty() && IsRestOfText(all.parts.back()));
  return ends_with_text &&
         std::ranges::all_of(stretches, [](const RegexNode& one) { return IsDeterministic(one, {}); });
}

// Sets `last_group` to the highest that the replacement names.
std::string ToRewrite(std::string_view replacement, int& last_group) {
  std::string rewrite;
  for (size_t i = 0; i < replacement.size(); ++i) {
    rewrite += replacement[i];
    if (replacement[i] != '\\') continue;
    const char next = i + 1 < replacement.size() ? replacement[i + 1] : '\0';
    const bool is_group = next >= '1' && next <= '9';
    if (is_group) last_group = std::max(last_group, next - '0');
    // Before any other character, a backslash stands for itself.
    if (is_group || next == '&' || next == '\\') ++i;
    if (next == '&') {
      rewrite += '0';
    } else {
      rewrite += is_group ? next : '\\';
    }
  }
  return rewrite;
}

}  // namespace

std::optional<TranslatedRegex> TranslateForMatch(const std::string& pattern, bool ignores_case, Oid collation) {
  const std::optional<ParsedRegex> regex = ParseRegex(pattern, ignores_case, collation);
  if (!regex) return std::nullopt;
  return {{ToRe2(regex->root), regex->is_for_ascii_only}};
}

std::optional<TranslatedRegex> TranslateForSubstring(const std::string& pattern, Oid collation) {
  const std::optional<ParsedRegex> regex = ParseRegex(pattern, /*ignores_case=*/false, collation);
  if (!regex || !MatchesAlike(regex->root, /*with_captures=*/true)) return std::nullopt;
  return {{ToRe2(regex->root), regex->is_for_ascii_only, std::min(CountCaptures(regex->root), 1)}};
}

std::optional<TranslatedRegex> TranslateForReplace(const std::string& pattern, const std::string& replacement,
                                                   const std::string& flags, Oid collation) {
  const auto has = [&](char flag) { return flags.find(flag) != std::string::npos; };
  if (flags.find_first_not_of("gi") != std::string::npos) return std::nullopt;
  const std::optional<ParsedRegex> regex = ParseRegex(pattern, has('i'), collation);
  int last_group = 0;
  std::string rewrite = ToRewrite(replacement, last_group);
  // The libraries differ in whether an empty match may follow another match.
  if (!regex || last_group > CountCaptures(regex->root) || (has('g') && MayBeEmpty(regex->root)) ||
      !MatchesAlike(regex->root, /*with_captures=*/last_group > 0)) {
    return std::nullopt;
  }
  return {{ToRe2(regex->root), regex->is_for_ascii_only, 0, std::move(rewrite)}};
}

}  // namespace firn
