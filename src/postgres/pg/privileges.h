#pragma once

#include <string_view>

#include "postgres/pg/server.h"

namespace firn {

// Naming a path makes the server open it with its own rights. These throw 42501 unless the user may.
void CheckMayRead(std::string_view location);
void CheckMayWrite(std::string_view location);
bool MayWrite(Oid role, std::string_view location);
bool MayReadLocalFiles(Oid role);
bool MayReadUrls(Oid role);

// On the whole table.
bool HasPrivilege(Oid relid, AclMode privilege);
void CheckPrivilege(Oid relid, AclMode privilege);
void CheckOwner(Oid relid);

// For what reaches rows or their bounds without a query, which no policy could filter.
void CheckNoRowSecurity(Oid relid);

}  // namespace firn
