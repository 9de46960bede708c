#include "postgres/tiering/as_owner.h"

#include "postgres/bridge/support.h"

namespace firn {

void AsOwner(Oid table, const std::function<void()>& work) {
  Oid user = InvalidOid;
  int context = 0;
  GetUserIdAndSecContext(&user, &context);
  const Oid owner = Pg([&] {
    HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));
    if (tuple == nullptr) throw Error(sqlstate::kUndefinedTable, "the table to archive has been dropped");
    return static_cast<Form_pg_class>(GETSTRUCT(tuple))->relowner;
  });
  SetUserIdAndSecContext(owner, context | SECURITY_RESTRICTED_OPERATION | SECURITY_LOCAL_USERID_CHANGE);
  const int level = Pg(NewGUCNestLevel);
  work();
  Pg(AtEOXact_GUC, false, level);
  SetUserIdAndSecContext(user, context);
}

}  // namespace firn
