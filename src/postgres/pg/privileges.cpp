#include "postgres/pg/privileges.h"

#include "common/text.h"
#include "common/url.h"
#include "postgres/pg/support.h"

namespace firn {
namespace {

bool IsMember(Oid user, const char* role) {
  return Pg([&] { return has_privs_of_role(user, get_role_oid(role, true)); });
}

bool IsPath(std::string_view location) { return SchemeOf(location).empty() || IsLocal(location); }

const char* RoleToWrite(std::string_view location) { return IsPath(location) ? "pg_write_server_files" : "firn_write"; }

void CheckRole(std::string_view location, const char* role) {
  if (IsMember(GetUserId(), role)) return;
  throw Error(sqlstate::kInsufficientPrivilege, "permission denied to name the location " + Quoted(location),
              "Only roles with the privileges of " + Quoted(role) + " may.",
              "Ask for that role. New tables need none if they are left under firn.default_location_prefix.");
}

void Deny(AclResult reason, Oid relid) {
  Pg([&] { aclcheck_error(reason, OBJECT_TABLE, get_rel_name(relid)); });
}

}  // namespace

void CheckMayRead(std::string_view location) {
  CheckRole(location, IsPath(location) ? "pg_read_server_files" : "firn_read");
}
void CheckMayWrite(std::string_view location) { CheckRole(location, RoleToWrite(location)); }
bool MayWrite(Oid role, std::string_view location) { return IsMember(role, RoleToWrite(location)); }
bool MayReadLocalFiles(Oid role) { return IsMember(role, "pg_read_server_files"); }
bool MayReadUrls(Oid role) { return IsMember(role, "firn_read"); }

bool HasPrivilege(Oid relid, AclMode privilege) {
  return Pg(pg_class_aclcheck, relid, GetUserId(), privilege) == ACLCHECK_OK;
}

void CheckPrivilege(Oid relid, AclMode privilege) {
  if (!HasPrivilege(relid, privilege)) Deny(ACLCHECK_NO_PRIV, relid);
}

void CheckOwner(Oid relid) {
  if (!Pg(object_ownercheck, RelationRelationId, relid, GetUserId())) Deny(ACLCHECK_NOT_OWNER, relid);
}

void CheckNoRowSecurity(Oid relid) {
  if (Pg(check_enable_rls, relid, InvalidOid, true) != RLS_ENABLED) return;
  throw Error(sqlstate::kInsufficientPrivilege,
              "permission denied for table " + TableName(relid) + ", which has row security",
              "Its policies cannot be applied to whole files.", "Use a role that they do not apply to.");
}

}  // namespace firn
