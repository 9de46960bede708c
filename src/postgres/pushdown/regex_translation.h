#pragma once

// Whether a text matches does not depend on the library. But where it matches in several ways, PostgreSQL takes the
// longest, and RE2 the first that it finds. So a pattern whose match is used translates only if those must be the same.

#include <optional>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

struct TranslatedRegex {
  std::string pattern;
  bool is_for_ascii_only = false;  // Other text must go to PostgreSQL.
  int group = 0;                   // The one that substring returns.
  std::string rewrite;             // The replacement, in RE2's syntax.
};

// Each gives none for what has no exact translation.
std::optional<TranslatedRegex> TranslateForMatch(const std::string& pattern, bool ignores_case, Oid collation);
std::optional<TranslatedRegex> TranslateForSubstring(const std::string& pattern, Oid collation);
std::optional<TranslatedRegex> TranslateForReplace(const std::string& pattern, const std::string& replacement,
                                                   const std::string& flags, Oid collation);

}  // namespace firn
