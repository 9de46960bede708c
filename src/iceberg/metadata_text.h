#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace firn::iceberg {

// Throws std::exception for text that is not JSON, or is past the limits.
nlohmann::json ParseJson(std::string_view text);

// The text of a metadata.json. Its last line is a checksum in spaces and tabs, which JSON lets any reader skip.
// Throws as ParseJson would for the result.
std::string ToMetadataText(std::string text);

// Throws std::exception if the text has such a line, and it does not fit.
void CheckMetadataText(std::string_view text);

}  // namespace firn::iceberg
