#pragma once

// A dump names a function with its argument types, in the GRANT and REVOKE that its owner has run. Those statements
// must still reach a function that has gained arguments since. A second function with the old ones would not do: every
// call that leaves out the new arguments would be ambiguous.

#include "postgres/pg/server.h"

namespace firn {

bool NamesOldSignature(const Node* statement);
void RewriteForNewSignature(Node* statement);

}  // namespace firn
