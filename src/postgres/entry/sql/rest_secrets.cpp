// The functions about the REST catalog's secrets. See docs/rest-catalog.md.

#include "postgres/catalog/rest_secrets.h"

#include "common/text.h"
#include "postgres/pg/sql_function.h"

namespace firn {
namespace {

Datum CreateRestSecret(const Call& call) {
  Pg(PreventCommandIfReadOnly, "firn.create_rest_secret()");
  const Oid role = DatumGetObjectId(call.Argument(0));
  const std::string name = Quoted(ToUtf8(Pg(GetUserNameFromId, role, false)));
  if (role != GetUserId() && !Pg(superuser)) {
    throw Error(sqlstate::kInsufficientPrivilege, "permission denied to make a secret for role " + name, {},
                "Only superusers may make one for another role.");
  }
  return ToTextDatum(AddRestSecret(role));
}

Datum RevokeRestSecret(const Call& call) {
  Pg(PreventCommandIfReadOnly, "firn.revoke_rest_secret()");
  const std::optional<Oid> role = FindRoleOfRestSecret(call.Text(0));
  // The message does not quote the argument, which may be the secret itself.
  if (!role || !Pg(has_privs_of_role, GetUserId(), *role)) {
    throw Error(sqlstate::kUndefinedObject, "there is no such REST secret", {},
                "Give an id from the view firn.rest_secrets.");
  }
  RemoveRestSecret(call.Text(0));
  ForceSyncCommit();
  return 0;
}

}  // namespace
}  // namespace firn

FIRN_SQL_FUNCTION(create_rest_secret, CreateRestSecret)
FIRN_SQL_FUNCTION(revoke_rest_secret, RevokeRestSecret)
