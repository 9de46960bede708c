#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Throws Error unless an ALTER COLUMN TYPE leaves every stored value of Iceberg table `relid` as it is.
// Returns whether the rows must be checked all the same, as they must for a domain or a CHECK constraint.
bool CheckPromotion(Oid relid, const AlterTableCmd* command);

}  // namespace firn
