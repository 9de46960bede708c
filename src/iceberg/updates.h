#pragma once

// In the REST catalog protocol, a client does not write a table's next metadata file. It sends requirements, which the
// current one must meet, and updates, from which the catalog makes the next. These functions are pure. The protocol is
// open-api/rest-catalog-open-api.yaml in apache/iceberg.

#include <nlohmann/json_fwd.hpp>

#include "iceberg/table_metadata.h"

namespace firn::iceberg {

// The document that the updates of a new table start from.
nlohmann::json DocumentOfNoTable();

// `table` is null if there is none. Throws Error: 40001 for a requirement that fails, and 22023 for a malformed one.
void CheckRequirements(const TableMetadata* table, const nlohmann::json& requirements);

// Throws Error: 40001 for a snapshot that was numbered before another commit, and 22023 for an update that is
// malformed or would leave the table so. The caller gives the result its time, log and path, with NextVersion.
nlohmann::json ApplyUpdates(nlohmann::json document, const nlohmann::json& updates);

}  // namespace firn::iceberg
