#pragma once

// The table properties in which we keep what Iceberg's own history has no place for.

#include <string>

#include "iceberg/values/schema.h"

namespace firn::iceberg {

// A random value, which tells a branch from an earlier one of the same name.
inline std::string BranchIdProperty(const std::string& branch) { return "firn.branch-id." + branch; }

// The last sequence number whose rows lack the value that this column should have in them.
inline std::string UnfilledProperty(FieldId id) { return "firn.unfilled-until." + std::to_string(id); }

}  // namespace firn::iceberg
