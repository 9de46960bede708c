#pragma once

#include <string>

#include "protocol/messages.h"

namespace firn::engine {

// The URL of a new table's folder. Throws Error if the prefix is no usable location, or lies inside another table's.
std::string NewTableFolder(const protocol::CreateTableRequest& request);

}  // namespace firn::engine
