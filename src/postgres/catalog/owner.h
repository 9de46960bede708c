#pragma once

#include <string>

namespace firn {

// Tells this database apart from every copy of it: a restored backup, a promoted standby, a template's clone.
std::string OwnerId();

// For the names of the files that this transaction writes: the owner and the transaction's id, which it assigns.
std::string FileTag();

}  // namespace firn
