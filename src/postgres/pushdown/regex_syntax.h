#pragma once

// The part of PostgreSQL's regular expressions that RE2, DuckDB's library, can match too.

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// A bit for each ASCII character, and one for whether any other may be in the set.
using CharacterSet = std::bitset<129>;
inline constexpr size_t kBeyondAscii = 128;

struct RegexNode {
  enum class Kind : uint8_t { kCharacter, kStart, kEnd, kSequence, kAlternatives, kRepeat, kCapture };
  static constexpr int kUnbounded = -1;

  Kind kind = Kind::kSequence;
  std::vector<RegexNode> parts;
  CharacterSet characters;  // For kCharacter, as is the next.
  std::string re2;
  int least = 0;  // For kRepeat, as are the next two.
  int most = kUnbounded;
  bool is_greedy = true;
};

struct ParsedRegex {
  RegexNode root;  // A sequence, or alternatives.
  // What \w, [[:alpha:]] or a letter in either case matches is up to the collation. We ask it about ASCII alone.
  bool is_for_ascii_only = false;
};

// None if the pattern is invalid or large, or has back references, lookahead, word boundaries or embedded options.
std::optional<ParsedRegex> ParseRegex(const std::string& pattern, bool ignores_case, Oid collation);

bool MayBeEmpty(const RegexNode& node);

// In RE2's syntax.
std::string ToRe2(const RegexNode& node);

}  // namespace firn
