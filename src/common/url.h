#pragma once

#include <string>
#include <string_view>

namespace firn {

// What stands before "://"; empty for a path.
std::string_view SchemeOf(std::string_view location);

inline bool IsAzureScheme(std::string_view scheme) {
  return scheme == "az" || scheme == "azure" || scheme == "abfs" || scheme == "abfss" || scheme == "wasb" ||
         scheme == "wasbs";
}

// An absolute path, or a file: URL in any of its spellings.
bool IsLocal(std::string_view location);

// One spelling for the ways in which engines record a file: /x, file:/x and file:///x; s3:, s3a: and s3n:.
std::string CanonicalUrl(std::string_view location);

// Whether `location` lies below `folder`. False if it has a ".." part, which could lead out again.
bool IsInside(std::string_view location, std::string_view folder);

// The part after the last slash.
inline std::string_view FileNameOf(std::string_view location) { return location.substr(location.rfind('/') + 1); }

}  // namespace firn
