#include "postgres/pg/versions/results.h"

#include <map>

#if PG_VERSION_NUM >= 170000
extern "C" {
#include "common/unicode_category.h"
}
#endif

namespace firn {

bool DiffersFromEngine(std::string_view function) {
  // With the first version that agrees.
  static const std::map<std::string_view, int> changed = {// They came to take underscores and other bases.
                                                          {"int2in", 16},
                                                          {"int4in", 16},
                                                          {"int8in", 16},
                                                          {"numeric_in", 16},
                                                          // They came to return infinite intervals.
                                                          {"timestamp_mi", 17},
                                                          {"interval_mul", 17},
                                                          {"mul_d_interval", 17},
                                                          {"interval_div", 17}};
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
