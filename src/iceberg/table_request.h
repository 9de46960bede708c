#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace firn::iceberg {

// The updates (updates.h) that make the table which a REST client's CreateTableRequest describes. The ids in such a
// request only tie its parts together, so the table's fields get new ones. Throws Error (22023) for a malformed one.
nlohmann::json UpdatesForNewTable(nlohmann::json request, const std::string& uuid, const std::string& folder);

}  // namespace firn::iceberg
