#pragma once

#include <set>
#include <string>

namespace firn {

// Turns the names in a file's header, or in another engine's schema, into valid and distinct column names.
class ColumnNamer {
 public:
  // A long name is cut. One that a system column or an earlier column has gets `number` added.
  std::string Name(const std::string& wanted, int number);

 private:
  std::set<std::string> taken_ = {"tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"};
};

}  // namespace firn
