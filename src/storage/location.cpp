#include "storage/location.h"

#include <algorithm>
#include <filesystem>

#include "common/error.h"
#include "common/text.h"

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

std::string NormalizeS3(std::string_view text) {
  const std::string key = WithoutTrailingSlashes(std::string(text.substr(kS3Scheme.size())));
  for (const char* part : {"//", "/./", "/../"}) {
    if (("/" + key + "/").find(part) != std::string::npos) {
      Invalid(text, "It needs a bucket, and no part of it may be empty or made of dots.");
    }
  }
  return std::string(kS3Scheme) + key;
}

}  // namespace

std::string NormalizeLocation(std::string_view text) {
  if (std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == '?' || c == '#'; })) {
    Invalid(text, R"(Other engines cannot open paths with "?", "#" or control characters.)");
  }
  if (text.starts_with(kS3Scheme)) return NormalizeS3(text);
  if (text.starts_with(kLocalScheme)) return NormalizeLocal(text, text.substr(kLocalScheme.size()));
  if (const size_t end = text.find("://"); end != std::string_view::npos && !text.starts_with('/')) {
    throw Error(sqlstate::kFeatureNotSupported,
                "locations of the kind " + Quoted(text.substr(0, end)) + " are not supported", {},
                "Use a local folder or an s3:// URL.");
  }
  return NormalizeLocal(text, text);
}

}  // namespace firn::storage
