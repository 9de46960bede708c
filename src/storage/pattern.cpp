#include "storage/pattern.h"

#include <fnmatch.h>
#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "storage/location.h"

namespace firn::storage {
namespace {

constexpr int kAnyDepth = 64;

bool NameMatches(const std::string& part, const std::string& name) {
  std::string escaped;  // Brackets and backslashes are common in names, and mean nothing here.
  for (const char c : part) escaped += c == '[' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return part == name || (name != "_SUCCESS" && fnmatch(escaped.c_str(), name.c_str(), FNM_PERIOD) == 0);
}

// Whether the parts of a pattern match the names in a path.
bool Matches(const std::vector<std::string>& parts, const std::vector<std::string>& names) {
  std::vector<bool> reached(names.size() + 1);  // reached[i]: the parts so far can match exactly the first i names.
  reached[0] = true;
  for (const std::string& part : parts) {
    const bool is_any_folders = part == "**";  // Matches no name, or any number of them.
    std::vector<bool> next = is_any_folders ? reached : std::vector<bool>(reached.size());
    for (size_t i = 0; i < names.size(); ++i) {
      const bool can_start_here = is_any_folders ? next[i] : reached[i];
      if (can_start_here && NameMatches(part, names[i])) next[i + 1] = true;
    }
    reached = next;
  }
  return reached.back();
}

}  // namespace

std::vector<std::string> ExpandPattern(ObjectStore& store, const std::string& pattern) {
  const size_t wildcard = pattern.find_first_of("*?");
  if (wildcard == std::string::npos) return {NormalizePath(pattern)};
  const size_t start = pattern.rfind('/', wildcard) + 1;
  const std::string folder = NormalizePath(pattern.substr(0, start));
  const std::vector<std::string> parts = Split(pattern.substr(start), '/');
  const int depth = std::ranges::count(parts, "**") > 0 ? kAnyDepth : static_cast<int>(parts.size()) - 1;
  std::vector<std::string> urls;
  for (ListedFile& file : store.List(folder, depth)) {
    if (Matches(parts, Split(file.url.substr(folder.size() + 1), '/'))) urls.push_back(std::move(file.url));
  }
  if (urls.empty()) {
    throw Error(sqlstate::kUndefinedFile, "no file matches " + Quoted(pattern), {},
                "In a pattern, * and ? match within one name, and ** matches any folders.");
  }
  std::ranges::sort(urls);
  return urls;
}

}  // namespace firn::storage
