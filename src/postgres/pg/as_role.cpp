#include "postgres/pg/as_role.h"

#include "postgres/pg/guard.h"

namespace firn {

void AsRole(Oid role, const std::function<void()>& work) {
  Oid caller = InvalidOid;
  int context = 0;
  GetUserIdAndSecContext(&caller, &context);
  SetUserIdAndSecContext(role, context | SECURITY_RESTRICTED_OPERATION | SECURITY_LOCAL_USERID_CHANGE);
  const int level = Pg(NewGUCNestLevel);
  if (!Pg(has_privs_of_role, caller, role)) {
    Pg(set_config_option, "search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
       /*changeVal=*/true, /*elevel=*/0, /*is_reload=*/false);
  }
  work();
  Pg(AtEOXact_GUC, /*isCommit=*/false, level);
  SetUserIdAndSecContext(caller, context);
}

}  // namespace firn
