#pragma once

#include <set>
#include <string>

namespace firn {

// Gives names from outside a form that a table's columns can have.
class ColumnNamer {
 public:
  // A long name is cut. One that a system column or an earlier column has gets `number` added.
  std::string Name(const std::string& wanted, int number);

 private:
  std::set<std::string> taken_ = {"tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"};
};

}  // namespace firn
