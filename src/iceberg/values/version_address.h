#pragma once

#include <string>
#include <string_view>

namespace firn::iceberg {

// Time travel and branches need a table as of some snapshot other than the current one. A version address is a metadata
// file's location with an optional suffix that selects the snapshot: "PATH#ref=audit". NormalizeLocation refuses "#",
// so no path of ours has one.
struct VersionAddress {
  static constexpr char kBranch[] = "branch";  // Commits go to this branch. Reads see main if it does not exist.
  static constexpr char kRef[] = "ref";
  static constexpr char kSnapshot[] = "snapshot";
  static constexpr char kTime[] = "time";  // In milliseconds from 1970.

  static std::string Suffix(std::string_view kind, const std::string& value) {
    return "#" + std::string(kind) + "=" + value;
  }

  explicit VersionAddress(const std::string& address) : path(address.substr(0, address.find('#'))) {
    if (path.size() == address.size()) return;
    const size_t equals = address.find('=', path.size());
    kind = address.substr(path.size() + 1, equals - path.size() - 1);
    value = address.substr(equals + 1);
  }

  std::string path;
  std::string kind;
  std::string value;
};

// Some readers find a table's current version by listing its folder, and must not see an uncommitted one. So a metadata
// file that a transaction writes before its commit is a draft: its name has neither a number nor the ending
// ".metadata.json".
inline constexpr char kDraftSuffix[] = ".draft.json";

inline bool IsDraft(std::string_view path) { return path.ends_with(kDraftSuffix); }

}  // namespace firn::iceberg
