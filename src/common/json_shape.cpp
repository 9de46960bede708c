#include "common/json_shape.h"

#include <algorithm>

namespace firn {

JsonShape JsonShape::Of(std::string_view text) {
  JsonShape shape;
  size_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') is_quoted = !is_quoted;
    if (c == '\\') ++i;
    if (is_quoted) continue;
    if (c == '[' || c == '{') shape.depth = std::max(shape.depth, ++depth);
    if (c == '[' || c == '{' || c == ',') ++shape.values;
    if ((c == ']' || c == '}') && depth > 0) --depth;
  }
  return shape;
}

}  // namespace firn
