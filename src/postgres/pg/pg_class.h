#pragma once

// Direct changes to PostgreSQL's catalogs. The caller holds an exclusive lock on the table; each ends the command.

#include <optional>

#include "postgres/pg/server.h"

namespace firn {

void SetPgClassColumn(Oid relid, int column, std::optional<Datum> value);
void SetColumnTypmod(Oid relid, AttrNumber attnum, int32 typmod);

}  // namespace firn
