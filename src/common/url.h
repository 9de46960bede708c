#pragma once

#include <optional>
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

// The same, with no slash at its end.
std::string CanonicalFolder(std::string_view location);

// Whether `location` lies below `folder`. False if it has a ".." part, which could lead out again.
bool IsInside(std::string_view location, std::string_view folder);

// "HOST:PORT", where an address of IPv6 stands in brackets.
struct HostAndPort {
  static std::optional<HostAndPort> Of(std::string_view address);

  std::string host;
  int port = 0;
};

// For a part of a URL's path, or a value in its query or in a form.
std::string PercentEncoded(std::string_view text);
// "+" is a space, even in a path: Iceberg's Java library writes it so.
std::string PercentDecoded(std::string_view text);

// The part after the last slash.
inline std::string_view FileNameOf(std::string_view location) { return location.substr(location.rfind('/') + 1); }

}  // namespace firn
