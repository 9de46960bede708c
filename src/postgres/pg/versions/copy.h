#pragma once

// The inner workings of COPY. These functions throw.

#include <functional>

#include "postgres/pg/support.h"

namespace firn {

// Counts a row whose value is refused, as ON_ERROR ignore does. Returns false if the statement must fail instead.
bool SkipBadRow(CopyFromState copy, const Error& fault);

// Makes a COPY of one column take empty lines, and give that column its default as it does the others.
void LeaveOnlyColumnToDefault(CopyFromState copy);

// Makes the context of an error name the table alone, where the server can.
void HideLineInErrors(CopyFromState copy, bool hides);

// COPY TO, which calls `start` once the query is ready, and `write` for each row. A row may lack its line break.
uint64_t CopyRowsOut(ParseState* parser, RawStmt* query, List* options, const std::function<void()>& start,
                     const std::function<void(std::string_view)>& write);

}  // namespace firn
