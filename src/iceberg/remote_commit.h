#pragma once

// The client's side of updates.h. Our commits edit a table's document, so what to send to another catalog is found as
// the difference between two documents. These functions are pure.

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "iceberg/table_metadata.h"

namespace firn::iceberg {

// The updates that give `before` the schemas, specs, orders and properties of `after`, and for a new table its uuid and
// location. They leave snapshots and refs alone.
nlohmann::json DesignUpdates(const nlohmann::json& before, const nlohmann::json& after);

// That the design is still that of `document`. With `whole` false, only that its schema is.
nlohmann::json DesignRequirements(const nlohmann::json& document, bool whole);

// That the ref is still where it is in `table`, or still absent.
nlohmann::json RefRequirement(const TableMetadata& table, const std::string& name);

}  // namespace firn::iceberg
