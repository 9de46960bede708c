#pragma once

#include <functional>

#include "postgres/pg/server.h"

namespace firn {

// Runs a VACUUM: PostgreSQL's part through `run`, and then the Iceberg tables among those that it names.
// `statement` may be changed.
void RunVacuum(VacuumStmt* statement, const std::function<void()>& run);

}  // namespace firn
