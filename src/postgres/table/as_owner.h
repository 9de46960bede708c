#pragma once

#include <functional>

#include "postgres/pg/server.h"

namespace firn {

// Throws Error if the table has been dropped.
Oid OwnerOf(Oid table);

// AsRole, for work on `table`. The role may have no user mapping for an Iceberg table's store, so the caller lends it
// credentials, for that table's folder only.
void AsRoleOn(Oid table, Oid role, const std::function<void()>& work);

// AsRoleOn with the table's owner. Use it wherever we evaluate a table's expressions outside a user's own DML.
void AsOwner(Oid table, const std::function<void()>& work);

}  // namespace firn
