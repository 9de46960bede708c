#include "postgres/table/as_owner.h"

#include "postgres/catalog/records.h"
#include "postgres/client/credentials.h"
#include "postgres/pg/as_role.h"
#include "postgres/pg/support.h"

namespace firn {

Oid OwnerOf(Oid table) {
  HeapTuple tuple = Pg(SearchSysCache1, RELOID, ObjectIdGetDatum(table));
  if (tuple == nullptr) throw Error(sqlstate::kUndefinedTable, "the table has been dropped");
  const Oid owner = static_cast<Form_pg_class>(GETSTRUCT(tuple))->relowner;
  Pg(ReleaseSysCache, tuple);
  return owner;
}

void AsRoleOn(Oid table, Oid role, const std::function<void()>& work) {
  std::optional<LentCredentials> credentials;
  if (const auto definition = role != GetUserId() ? FindDefinition(table) : std::nullopt)
    credentials.emplace(definition->folder);
  AsRole(role, work);
}

void AsOwner(Oid table, const std::function<void()>& work) { AsRoleOn(table, OwnerOf(table), work); }

}  // namespace firn
