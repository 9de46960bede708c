#pragma once

#include <cstddef>
#include <string_view>

namespace firn {

// What parsing a JSON text would cost, found without parsing it. Copying and printing parsed JSON recurse, so a text
// from elsewhere is measured first.
struct JsonShape {
  static JsonShape Of(std::string_view text);

  size_t depth = 0;
  size_t values = 0;
};

}  // namespace firn
