#include "common/url.h"

#include <cctype>
#include <format>

#include "common/numbers.h"
#include "common/text.h"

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

std::string CanonicalFolder(std::string_view location) {
  std::string folder = CanonicalUrl(location);
  while (folder.ends_with('/')) folder.pop_back();
  return folder;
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

std::optional<HostAndPort> HostAndPort::Of(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const int64_t port = ParseWholeNumber(address.substr(colon + 1)).value_or(0);
  if (host.empty() || host.find('/') != std::string_view::npos || port < 1 || port > UINT16_MAX) return std::nullopt;
  return HostAndPort{std::string(host), static_cast<int>(port)};
}

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool is_plain = c < 0x80 && (std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '~');
    encoded += is_plain ? std::string(1, static_cast<char>(c)) : std::format("%{:02X}", c);
  }
  return encoded;
}

std::string PercentDecoded(std::string_view text) {
  const auto is_digit_at = [&](size_t i) {
    return i < text.size() && std::isxdigit(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && is_digit_at(i + 1) && is_digit_at(i + 2)) {
      decoded += FromHex(text.substr(i + 1, 2));
      i += 2;
    } else {
      decoded += text[i] == '+' ? ' ' : text[i];
    }
  }
  return decoded;
}

}  // namespace firn
