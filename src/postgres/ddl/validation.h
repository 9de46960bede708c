#pragma once

// Plans rely on constraints, whichever branch they read. So the scans with which PostgreSQL checks a new constraint or
// partition bound get the rows of every branch.

#include <functional>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

// Runs a utility statement. An error over a branch's row gets the name of that branch.
void RunValidating(const Node* statement, const std::function<void()>& run);

// Says which branch the rows come from now. Empty for main, and after the last row.
void NoteValidatedBranch(const std::string& branch);

}  // namespace firn
