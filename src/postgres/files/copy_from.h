#pragma once

// Rows from files are rewritten in COPY's text format and fed to PostgreSQL's own CopyFrom, so that triggers,
// partitions, defaults and constraints act as in any other COPY.

#include "postgres/files/file_rows.h"

namespace firn {

// Runs a COPY FROM for which IsFileCopy holds, and returns the number of rows.
uint64_t CopyFromFiles(const CopyStmt* statement, ParseState* parser);

// For load_from: fills the table that the current statement has created.
uint64_t LoadRows(Oid relid, FileRows& rows);

}  // namespace firn
