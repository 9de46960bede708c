#pragma once

#include <string>
#include <string_view>

namespace firn::storage {

inline constexpr std::string_view kLocalScheme = "file://";

// What a user gave as a location, as a URL in one spelling: with a scheme, with no trailing slash, and
// for a local folder with links and dots resolved. Throws Error if it is no usable location.
std::string NormalizePath(std::string_view text);

// NormalizePath for a location that goes into a table's metadata. It also refuses characters that other engines cannot
// open.
std::string NormalizeLocation(std::string_view text);
// The same for a location that a table's metadata has too. Its symbolic links stay, or the two would differ.
std::string RecordedLocation(std::string_view text);

// Our tables' folders end in "-" and their uuid, whichever database or server they belong to.
bool IsOurTableFolder(std::string_view folder);

}  // namespace firn::storage
