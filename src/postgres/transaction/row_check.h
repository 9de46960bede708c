#pragma once

#include <string>

#include "postgres/pg/server.h"

namespace firn {

// Rows from another engine or from firn.add_files do not pass through the executor, but plans rely on types,
// constraints and partition bounds. Throws Error unless the rows that `version` has, and `before` lacked, meet all of
// them. Only the columns that could fail are read. The checks run as the table's owner.
void CheckNewRows(Relation table, const std::string& version, const std::string& before);

// The same for each branch but main that `version` has made or moved.
void CheckNewBranchRows(Relation table, const std::string& version, const std::string& before);

}  // namespace firn
