#include "postgres/files/record_reader.h"

#include <array>

#include "common/text.h"
#include "postgres/pg/server.h"

namespace firn {

std::string NameKey(std::string_view name) {
  std::string key;
  for (name = Trimmed(name); !name.empty();) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(name.data());
    const size_t length = pg_utf_mblen(bytes);
    if (length > name.size() || !pg_utf8_islegal(bytes, static_cast<int>(length))) return key.append(name);
    if (std::string_view(" _-.").find(name[0]) == std::string_view::npos) {
      const pg_wchar lower = unicode_lowercase_simple(utf8_to_unicode(bytes));
      std::array<unsigned char, 4> utf8{};
      key.append(reinterpret_cast<char*>(unicode_to_utf8(lower, utf8.data())), unicode_utf8len(lower));
    }
    name.remove_prefix(length);
  }
  return key;
}

}  // namespace firn
