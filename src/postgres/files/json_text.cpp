#include "postgres/files/json_text.h"

#include "common/json.h"
#include "common/text.h"

namespace firn {
namespace {

Cell ToCell(std::string_view value) {
  using enum Cell::Kind;
  if (value[0] == '"') {
    const bool is_plain = value.find('\\') == std::string_view::npos;
    return {kString, is_plain ? std::string(value.substr(1, value.size() - 2))
                              : nlohmann::json::parse(value).get<std::string>()};
  }
  const bool is_nested = value[0] == '{' || value[0] == '[';
  return {is_nested                            ? kNested
          : value == "null"                    ? kNull
          : value[0] == 't' || value[0] == 'f' ? kBoolean
                                               : kNumber,
          std::string(value)};
}

}  // namespace

JsonItems::JsonItems(std::string_view nested) : rest_(Trimmed(nested.substr(1, nested.size() - 2))) {}

Cell JsonItems::Take() {
  size_t length = 0;
  for (JsonNesting nesting; length < rest_.size(); nesting.Step(rest_[length++])) {
    if (nesting.IsOutside() && (rest_[length] == ':' || rest_[length] == ',')) break;
  }
  const std::string_view item = rest_.substr(0, length);
  rest_.remove_prefix(std::min(length + 1, rest_.size()));
  return ToCell(Trimmed(item));
}

}  // namespace firn
