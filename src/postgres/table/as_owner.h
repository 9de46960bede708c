#pragma once

#include <functional>

#include "postgres/pg/server.h"

namespace firn {

// Throws Error if the table has been dropped.
Oid OwnerOf(Oid table);

// AsRole, for work on `table`. The role may have no user mapping for an Iceberg table's store, so that table's folder,
// and nothing else, is still reached with the caller's.
void AsRoleOn(Oid table, Oid role, const std::function<void()>& work);

// The same as the table's owner. It is for all that may evaluate the table's expressions, other than a user's own DML.
void AsOwner(Oid table, const std::function<void()>& work);

}  // namespace firn
