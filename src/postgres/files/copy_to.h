#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Runs a COPY TO for which IsFileCopy holds, and returns the number of rows.
uint64_t CopyToFile(const CopyStmt* statement, ParseState* parser);

}  // namespace firn
