#pragma once

#include <zlib.h>
#include <cstdint>
#include <string_view>

namespace firn {

// zlib's CRC-32. Pass an earlier result as `previous` to extend it. `common` links no library, so the caller's target
// must link zlib.
inline uint32_t Crc32(std::string_view bytes, uint32_t previous = 0) {
  return bytes.empty() ? previous : crc32_z(previous, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace firn
