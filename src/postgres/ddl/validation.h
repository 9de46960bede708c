#pragma once

// All branches of a table share its constraints, and the planner relies on those whichever branch a query reads. So
// the scans with which PostgreSQL validates a new constraint or partition bound get the rows of every branch.

#include <functional>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

// Runs a utility statement. If it fails while a scan is reading a branch, the branch's name is added to the error.
void RunValidating(const Node* statement, const std::function<void()>& run);

// Says which branch the rows come from now. Empty for main, and after the last row.
void NoteValidatedBranch(const std::string& branch);

}  // namespace firn
