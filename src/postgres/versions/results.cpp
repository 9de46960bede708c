#include "postgres/versions/results.h"

#include <map>

#if PG_VERSION_NUM >= 170000
extern "C" {
#include "common/unicode_category.h"
}
#endif

namespace firn {

bool DiffersFromEngine(std::string_view function) {
  // With the first version that agrees.
  static const std::map<std::string_view, int> changed = {};
  const auto found = changed.find(function);
  return found != changed.end() && PG_MAJORVERSION_NUM < found->second;
}

bool OrdersByBytes(Oid collation) {
#if PG_VERSION_NUM >= 180000
  return Pg(pg_newlocale_from_collation, collation)->collate_is_c;
#else
  return Pg(lc_collate_is_c, collation);
#endif
}

bool IsKnownToBeCaseless(pg_wchar point) {
#if PG_VERSION_NUM >= 170000
  // A collation's library may know letters that PostgreSQL's tables do not yet.
  return !pg_u_prop_cased(point) && !pg_u_prop_case_ignorable(point) && unicode_category(point) != PG_U_UNASSIGNED;
#else
  return is_utf16_surrogate_first(point) || is_utf16_surrogate_second(point);
#endif
}

}  // namespace firn
