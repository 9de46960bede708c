#include "iceberg/metadata_text.h"

#include <algorithm>

#include "common/checksum.h"
#include "common/json.h"
#include "common/json_shape.h"
#include "iceberg/limits.h"

namespace firn::iceberg {
namespace {

constexpr size_t kChecksumBits = 32;

std::string ChecksumLine(uint32_t sum) {
  std::string line = "\n";
  for (size_t bit = 0; bit < kChecksumBits; ++bit) line += (sum >> bit & 1) != 0 ? '\t' : ' ';
  return line + "\n";
}

void CheckJsonLimits(std::string_view text) {
  CheckLimit(text.size(), kMaxMetadataBytes, "bytes");
  const JsonShape shape = JsonShape::Of(text);
  CheckLimit(shape.depth, kMaxJsonDepth, "levels of nesting");
  CheckLimit(shape.values, kMaxJsonValues, "values");
}

}  // namespace

nlohmann::json ParseJson(std::string_view text) {
  CheckJsonLimits(text);
  return nlohmann::json::parse(text);
}

void SummedText::Append(std::string_view more) {
  text += more;
  crc32 = Crc32(more, crc32);
  most_values += std::ranges::count_if(more, [](char c) { return c == '[' || c == '{' || c == ','; });
}

void SummedText::Append(const SummedText& more) {
  text += more.text;
  crc32 = crc32_combine(crc32, more.crc32, static_cast<z_off_t>(more.text.size()));
  most_values += more.most_values;
}

std::string ToMetadataText(SummedText json) {
  json.text += ChecksumLine(json.crc32);
  if (json.most_values > kMaxJsonValues || json.text.size() > kMaxMetadataBytes) CheckJsonLimits(json.text);
  return std::move(json.text);
}

std::string ToMetadataText(std::string_view json) {
  SummedText summed;
  summed.Append(json);
  return ToMetadataText(std::move(summed));
}

void CheckMetadataText(std::string_view text) {
  const std::string_view content = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  if (text.size() - content.size() == kChecksumBits + 2 && !text.ends_with(ChecksumLine(Crc32(content))))
    throw std::runtime_error("it fails its checksum");
}

}  // namespace firn::iceberg
