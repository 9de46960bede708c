#include "postgres/pg/versions/results.h"

#include <gnu/libc-version.h>
#include <link.h>

#include <map>

extern "C" {
#include "catalog/pg_collation.h"
#if PG_VERSION_NUM >= 170000
#include "common/unicode_category.h"
#endif
}

namespace firn {
namespace {

// Where a row of pg_collation or pg_database has its locale.
struct LocaleColumns {
  SysCacheIdentifier cache;
  AttrNumber provider;
  AttrNumber libc_locale;
  AttrNumber icu_locale;
  AttrNumber icu_rules = InvalidAttrNumber;
};

#if PG_VERSION_NUM >= 170000
constexpr LocaleColumns kOfCollation{COLLOID, Anum_pg_collation_collprovider, Anum_pg_collation_collcollate,
                                     Anum_pg_collation_colllocale, Anum_pg_collation_collicurules};
constexpr LocaleColumns kOfDatabase{DATABASEOID, Anum_pg_database_datlocprovider, Anum_pg_database_datcollate,
                                    Anum_pg_database_datlocale, Anum_pg_database_daticurules};
#elif PG_VERSION_NUM >= 160000
constexpr LocaleColumns kOfCollation{COLLOID, Anum_pg_collation_collprovider, Anum_pg_collation_collcollate,
                                     Anum_pg_collation_colliculocale, Anum_pg_collation_collicurules};
constexpr LocaleColumns kOfDatabase{DATABASEOID, Anum_pg_database_datlocprovider, Anum_pg_database_datcollate,
                                    Anum_pg_database_daticulocale, Anum_pg_database_daticurules};
#else
constexpr LocaleColumns kOfCollation{COLLOID, Anum_pg_collation_collprovider, Anum_pg_collation_collcollate,
                                     Anum_pg_collation_colliculocale};
constexpr LocaleColumns kOfDatabase{DATABASEOID, Anum_pg_database_datlocprovider, Anum_pg_database_datcollate,
                                    Anum_pg_database_daticulocale};
#endif

// The path of the server's ICU. Empty if that is no shared library.
std::string IcuLibraryPath() {
  const char* path = "";
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* found) {
        if (std::strstr(library->dlpi_name, "/libicui18n.so.") == nullptr) return 0;
        *static_cast<const char**>(found) = library->dlpi_name;
        return 1;
      },
      static_cast<void*>(&path));
  return path;
}

}  // namespace

std::optional<protocol::Collation> DescribeCollation(Oid collation) {
  const bool is_default = collation == DEFAULT_COLLATION_OID;
  const LocaleColumns& columns = is_default ? kOfDatabase : kOfCollation;
  HeapTuple row = Pg(SearchSysCacheCopy, columns.cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation),
                     Datum{0}, Datum{0}, Datum{0});
  if (row == nullptr) return std::nullopt;
  bool is_null = false;
  const auto value_of = [&](AttrNumber column) { return Pg(SysCacheGetAttr, columns.cache, row, column, &is_null); };
  const auto text_of = [&](AttrNumber column) {
    const Datum value = column != InvalidAttrNumber ? value_of(column) : 0;
    return value == 0 || is_null ? std::string() : TextOf(value);
  };
  const char provider = DatumGetChar(value_of(columns.provider));
  if (provider == COLLPROVIDER_LIBC)
    return {{.version = gnu_get_libc_version(), .locale = text_of(columns.libc_locale)}};
  static const std::string library = IcuLibraryPath();
  if (provider != COLLPROVIDER_ICU || library.empty()) return std::nullopt;
  const std::string locale = text_of(columns.icu_locale);
  return {{library, Pg(get_collation_actual_version, provider, locale.c_str()), locale, text_of(columns.icu_rules)}};
}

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
                                                          {"interval_div", 17},
                                                          {"timestamp_age", 17},
                                                          {"timestamptz_age", 17},
                                                          // They came to round otherwise.
                                                          {"width_bucket_float8", 16},
                                                          {"width_bucket_numeric", 18}};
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
