#pragma once

#include <cstdint>
#include <string>

namespace firn {

// The release, as in pg_firn.control: 100 * major + minor.
inline constexpr uint16_t kRelease = 3;

inline std::string ReleaseName(uint16_t release = kRelease) {
  return std::to_string(release / 100) + "." + std::to_string(release % 100);
}

}  // namespace firn
