#include "storage/location.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "common/error.h"
#include "common/text.h"
#include "common/url.h"
#include "storage/cloud_stores.h"

namespace firn::storage {
namespace {

[[noreturn]] void Invalid(std::string_view text, const std::string& detail) {
  throw Error(sqlstate::kInvalidParameterValue, "invalid location " + Quoted(text), detail,
              "Give an absolute path, such as '/srv/warehouse', or a URL such as 's3://bucket/warehouse'.");
}

std::string WithoutTrailingSlashes(std::string text) {
  while (text.ends_with('/')) text.pop_back();
  return text;
}

std::string NormalizeLocal(std::string_view text, std::string_view path) {
  if (!path.starts_with('/')) Invalid(text, "A local path must be absolute.");
  std::error_code unreachable;  // Reported, with its cause, by the first write.
  std::filesystem::path resolved = std::filesystem::weakly_canonical(path, unreachable);
  if (unreachable) resolved = std::filesystem::path(path).lexically_normal();
  return std::string(kLocalScheme) + WithoutTrailingSlashes(resolved.string());
}

std::string NormalizeRemote(std::string_view text) {
  const std::string url = CanonicalUrl(text);
  CloudStoreName(url);  // Throws for an unsupported scheme.
  const size_t start = url.find("://") + 3;
  const std::string key = WithoutTrailingSlashes(url.substr(start));
  for (const char* part : {"//", "/./", "/../"}) {
    // Other engines write keys with "//" to S3, which can be read.
    const size_t found = ("/" + key + "/").find(part);
    if (found != std::string::npos && (found == 0 || part != std::string_view("//") || SchemeOf(url) != "s3")) {
      Invalid(text, "It needs a bucket, and no part of it may be empty or made of dots.");
    }
  }
  return url.substr(0, start) + key;
}

}  // namespace

std::string NormalizePath(std::string_view text) {
  if (text.starts_with(kLocalScheme)) return NormalizeLocal(text, text.substr(kLocalScheme.size()));
  return SchemeOf(text).empty() ? NormalizeLocal(text, text) : NormalizeRemote(text);
}

std::string NormalizeLocation(std::string_view text) {
  if (std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == '?' || c == '#'; })) {
    Invalid(text, R"(Other engines cannot open paths with "?", "#" or control characters.)");
  }
  return NormalizePath(text);
}

std::string RecordedLocation(std::string_view text) {
  std::string url = CanonicalUrl(text);
  NormalizeLocation(url);
  return url;
}

bool IsOurTableFolder(std::string_view folder) {
  constexpr std::string_view kShape = "-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return folder.size() >= kShape.size() &&
         std::ranges::equal(folder.substr(folder.size() - kShape.size()), kShape, [](unsigned char c, char shape) {
           return shape == 'x' ? std::isxdigit(c) != 0 : c == '-';
         });
}

}  // namespace firn::storage
