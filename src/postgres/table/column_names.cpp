#include "postgres/table/column_names.h"

#include "postgres/pg/support.h"

namespace firn {
namespace {

// `name` and `suffix`, within PostgreSQL's length for names.
std::string Clipped(const std::string& name, const std::string& suffix) {
  const char* text = ToServerText(name);
  const int length =
      Pg(pg_mbcliplen, text, static_cast<int>(std::strlen(text)), static_cast<int>(NAMEDATALEN - 1 - suffix.size()));
  return ToUtf8({text, static_cast<size_t>(length)}) + suffix;
}

}  // namespace

std::string ColumnNamer::Name(const std::string& wanted, int number) {
  std::string name = Clipped(wanted, "");
  for (std::string suffix = std::format("_{}", number); !taken_.insert(name).second; suffix += "_")
    name = Clipped(wanted, suffix);
  return name;
}

}  // namespace firn
