#pragma once

// PostgreSQL's own rules for time zones and letter case, as the tables of protocol/engine_values.h.

#include <optional>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

// The zone that AT TIME ZONE means by `name`, or with null the session's. None if it cannot be told or tabulated.
std::optional<std::string> ZoneTable(const char* name);

// None for a collation whose mapping depends on more context than a final sigma.
std::optional<std::string> CaseTable(Oid collation, bool to_upper);

}  // namespace firn
