#pragma once

// DuckDB's rules for time zones and letter case need not match this server's. So the engine gets PostgreSQL's own, as
// the lookup tables of protocol/engine_values.h. Each table is built once in a backend.

#include <optional>
#include <string>

#include <vector>
#include "postgres/pg/server.h"
#include "protocol/engine_values.h"

namespace firn {

// The table of the zone that AT TIME ZONE means by `name`, or with null the session's. None if pg_tzset does not know
// the name, or if it is an abbreviation whose offset has changed over time.
std::optional<std::string> ZoneTable(const char* name);

// The table for upper() or lower(). None if the collation maps a character depending on its neighbours, except for
// Greek's final sigma, which the engine handles.
std::optional<std::string> CaseTable(Oid collation, bool to_upper);

// A linguistic collation, as the engine needs it. None if the engine cannot follow it.
const std::optional<protocol::Collation>& CollationForEngine(Oid collation);

// An enum's labels, in its order.
std::vector<std::string> EnumLabels(Oid type);

}  // namespace firn
