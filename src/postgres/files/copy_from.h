#pragma once

// Rows from files go through PostgreSQL's own COPY, so that triggers, partitions, defaults and constraints act as
// there.

#include "postgres/files/file_rows.h"

namespace firn {

// Runs a COPY FROM of ours, and returns the number of rows.
uint64_t CopyFromFiles(const CopyStmt* statement, ParseState* parser);

// Fills a table that the user has just made.
uint64_t LoadRows(Oid relid, FileRows& rows);

}  // namespace firn
