#include "postgres/planner/own_functions.h"

#include "postgres/pg/support.h"

extern "C" {
#include "catalog/pg_proc.h"
}

namespace firn {

bool IsFirnFunction(Oid function, const char* name) {
  // The name may be null: no lock keeps a function from being dropped while a query that calls it is planned.
  const char* found = function >= FirstNormalObjectId ? Pg(get_func_name, function) : nullptr;
  return found != nullptr && std::strcmp(found, name) == 0 &&
         Pg(get_func_namespace, function) == Pg(get_namespace_oid, "firn", true);
}

Oid FindFirnFunction(const char* name, std::initializer_list<Oid> types) {
  return Pg([&] {
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
                           PointerGetDatum(buildoidvector(types.begin(), static_cast<int>(types.size()))),
                           ObjectIdGetDatum(get_namespace_oid("firn", true)));
  });
}

}  // namespace firn
