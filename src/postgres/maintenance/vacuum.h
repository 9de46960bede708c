#pragma once

#include <functional>

#include "postgres/bridge/server.h"

namespace firn {

// Runs a VACUUM: PostgreSQL's part through `run`, and then the Iceberg tables among those that it names.
// `statement` may be changed.
void RunVacuum(VacuumStmt* statement, const std::function<void()>& run);

// Whether a VACUUM or ANALYZE that names no table is running. One table's failure is then only a warning.
bool IsVacuumingDatabase();

}  // namespace firn
