#pragma once

// Naming a path makes the server open it with its own rights. These throw 42501 unless the user may.

#include <string_view>

namespace firn {

void CheckMayRead(std::string_view location);
void CheckMayWrite(std::string_view location);

}  // namespace firn
