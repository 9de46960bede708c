#pragma once

// Cuts valid JSON text into its values. They are kept as text, so that numbers keep every digit.

#include "postgres/files/record_reader.h"

namespace firn {

// Follows JSON text, to find where a value ends.
struct JsonNesting {
  void Step(char c) {
    if (in_string) {
      in_string = std::exchange(is_escaped, !is_escaped && c == '\\') || c != '"';
    } else {
      in_string = c == '"';
      depth += (c == '{' || c == '[' ? 1 : 0) - (c == '}' || c == ']' ? 1 : 0);
    }
  }
  bool IsOutside() const { return depth == 0 && !in_string; }

  int64_t depth = 0;
  bool in_string = false;
  bool is_escaped = false;
};

// The elements of an array, or the keys and values of an object in turn.
class JsonItems {
 public:
  explicit JsonItems(std::string_view nested);

  bool empty() const { return rest_.empty(); }
  Cell Take();

 private:
  std::string_view rest_;
};

}  // namespace firn
