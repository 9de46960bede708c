#pragma once

// A backend sees the tables of one database only. To work in another, it starts a background worker there.

#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// The server's databases, but for those that a failed DROP has left invalid. Needs a transaction, but no database.
std::vector<FormData_pg_database> AllDatabases();

// A worker that runs the exported `function` of this library, once the server accepts writes.
BackgroundWorker DescribeWorker(const char* name, const char* function);

}  // namespace firn
