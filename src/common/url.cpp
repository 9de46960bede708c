#include "common/url.h"

namespace firn {

std::string_view SchemeOf(std::string_view location) {
  const size_t end = location.find("://");
  return end == std::string_view::npos || location.find('/') < end ? "" : location.substr(0, end);
}

bool IsLocal(std::string_view location) { return location.starts_with('/') || location.starts_with("file:/"); }

std::string CanonicalUrl(std::string_view location) {
  if (location.starts_with("s3a://") || location.starts_with("s3n://")) return "s3" + std::string(location.substr(3));
  if (!IsLocal(location)) return std::string(location);
  location.remove_prefix(location.find('/'));
  while (location.starts_with("//")) location.remove_prefix(1);
  return "file://" + std::string(location);
}

bool IsInside(std::string_view location, std::string_view folder) {
  if (location.size() > folder.size() + 1 && location.starts_with(folder) && location[folder.size()] == '/' &&
      location.find("/..") == std::string_view::npos) {
    return true;  // The usual case needs no allocation. A scan checks every file.
  }
  const std::string url = CanonicalUrl(location) + "/";
  const std::string prefix = CanonicalUrl(folder) + "/";
  return url.size() > prefix.size() && url.starts_with(prefix) && url.find("/../") == std::string::npos;
}

}  // namespace firn
