#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace firn::iceberg {

// Throws std::exception for text that is not JSON, or is past the limits.
nlohmann::json ParseJson(std::string_view text);

// Appends a checksum to the text of a metadata.json, as a last line of spaces and tabs, which any JSON reader skips.
// Throws std::exception if the result is too large for ParseJson to read back.
std::string ToMetadataText(std::string text);

// Throws std::exception if the text has a checksum line that does not match. Other engines' files have none.
void CheckMetadataText(std::string_view text);

}  // namespace firn::iceberg
