#include "postgres/ddl/privileges.h"

#include "common/text.h"
#include "postgres/bridge/guard.h"

namespace firn {
namespace {

void CheckRole(std::string_view location, const char* for_urls, const char* for_local_paths) {
  const bool is_url =
      location.find("://") != std::string_view::npos && !location.starts_with('/') && !location.starts_with("file:");
  const char* role = is_url ? for_urls : for_local_paths;
  if (Pg([&] { return has_privs_of_role(GetUserId(), get_role_oid(role, true)); })) return;
  throw Error(sqlstate::kInsufficientPrivilege, "permission denied to name the location " + Quoted(location),
              "Only roles with the privileges of " + Quoted(role) + " may.",
              "Ask for that role. New tables need none if they are left under firn.default_location_prefix.");
}

}  // namespace

void CheckMayRead(std::string_view location) { CheckRole(location, "firn_read", "pg_read_server_files"); }

void CheckMayWrite(std::string_view location) { CheckRole(location, "firn_write", "pg_write_server_files"); }

}  // namespace firn
