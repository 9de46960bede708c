#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace firn::iceberg {

// Throws std::exception for text that is not JSON, or is past the limits.
nlohmann::json ParseJson(std::string_view text);

// JSON text, with two sums that would otherwise take a pass over it. A commit joins the parts that earlier commits
// printed, and their sums with them.
struct SummedText {
  void Append(std::string_view more);
  void Append(const SummedText& more);

  std::string text;
  uint32_t crc32 = 0;
  size_t most_values = 0;  // Its commas and opening brackets, also those in strings.
};

// Appends a checksum to the text of a metadata.json, as a last line of spaces and tabs, which any JSON reader skips.
// Throws std::exception if the result is too large for ParseJson to read back.
std::string ToMetadataText(SummedText json);
std::string ToMetadataText(std::string_view json);

// Throws std::exception if the text has a checksum line that does not match. Other engines' files have none.
void CheckMetadataText(std::string_view text);

}  // namespace firn::iceberg
