#pragma once

// PostgreSQL upholds a foreign key by triggers, which query the other table. These refuse what would go round them.

#include "postgres/table/layout.h"

namespace firn {

// For a change to main that fires no trigger. `action` is what the user asked for, such as "add files to".
void CheckBreaksNoForeignKey(Relation table, const char* action, bool adds_rows, bool removes_rows);

// For a statement that writes or locks rows. The other table's rows would be checked against a branch's, or be changed
// for them.
void CheckBranchHasNoForeignKey(Relation table, const TableLayout& layout);

// Reads all rows, for the table's valid foreign keys that have any of these columns.
void CheckForeignKeysAgain(Relation table, const std::vector<AttrNumber>& attnums);

}  // namespace firn
