#pragma once

#include <string>

#include "postgres/pg/server.h"

namespace firn {

// For rows that did not come through the executor: those of `version` that `before` lacked. Throws Error unless they
// fit their columns' types, the constraints and the partition's bounds, on all of which plans rely.
// Only the columns that could fail are read. The checks run as the table's owner.
void CheckNewRows(Relation table, const std::string& version, const std::string& before);

// The same for each branch but main that `version` has made or moved.
void CheckNewBranchRows(Relation table, const std::string& version, const std::string& before);

}  // namespace firn
