#include "iceberg/metadata_text.h"

#include "common/checksum.h"
#include "common/json.h"
#include "iceberg/limits.h"

namespace firn::iceberg {
namespace {

constexpr size_t kChecksumBits = 32;

std::string ChecksumLine(std::string_view text) {
  std::string line = "\n";
  const uint32_t sum = Crc32(text);
  for (size_t bit = 0; bit < kChecksumBits; ++bit) line += (sum >> bit & 1) != 0 ? '\t' : ' ';
  return line + "\n";
}

void CheckJsonLimits(std::string_view text) {
  CheckLimit(text.size(), kMaxMetadataBytes, "bytes");
  size_t depth = 0;
  size_t values = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') is_quoted = !is_quoted;
    if (c == '\\') ++i;
    if (is_quoted) continue;
    if (c == '[' || c == '{') CheckLimit(++depth, kMaxJsonDepth, "levels of nesting");
    if (c == '[' || c == '{' || c == ',') CheckLimit(++values, kMaxJsonValues, "values");
    if ((c == ']' || c == '}') && depth > 0) --depth;
  }
}

}  // namespace

nlohmann::json ParseJson(std::string_view text) {
  CheckJsonLimits(text);
  return nlohmann::json::parse(text);
}

std::string ToMetadataText(std::string text) {
  text += ChecksumLine(text);
  if (text.size() > kMaxJsonValues) CheckJsonLimits(text);  // Shorter text cannot have too many values.
  return text;
}

void CheckMetadataText(std::string_view text) {
  const std::string_view content = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  if (text.size() - content.size() == kChecksumBits + 2 && !text.ends_with(ChecksumLine(content)))
    throw std::runtime_error("it fails its checksum");
}

}  // namespace firn::iceberg
