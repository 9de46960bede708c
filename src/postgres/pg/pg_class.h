#pragma once

// Direct changes to PostgreSQL's catalogs. The caller holds an exclusive lock on the table; each ends the command.

#include <optional>

#include "postgres/pg/server.h"

namespace firn {

void SetPgClassColumn(Oid relid, int column, std::optional<Datum> value);
void SetColumnTypmod(Oid relid, AttrNumber attnum, int32 typmod);

// False if the relation's row is older than the snapshot, as it is for nearly every query. That is quick to tell.
bool MayHaveChangedSince(Oid relid, Snapshot snapshot);

// The fixed part of a relation's row as it is on its page. The caches may lag behind VACUUM's updates in place.
FormData_pg_class StoredClassOf(Oid relid);

}  // namespace firn
