#pragma once

#include <string>
#include <vector>

#include "storage/object_store.h"

namespace firn::storage {

// The URLs of the files that a user's path names, in order. In it, `*` and `?` match within a name, and a part `**`
// matches any folders. Hidden files and _SUCCESS markers match only when spelt out. Throws Error if there are none.
std::vector<std::string> ExpandPattern(ObjectStore& store, const std::string& pattern);

}  // namespace firn::storage
