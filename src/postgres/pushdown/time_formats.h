#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace firn {

// A format of to_char(), as a BLOB of protocol::FormatPart. None if it has a pattern that the engine lacks.
std::optional<std::string> TranslateTimeFormat(std::string_view format);

}  // namespace firn
