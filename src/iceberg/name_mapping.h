#pragma once

// The name mapping gives ids to the columns of files that have none. Other engines adopt files through it as it is,
// so once a table has one, it has to follow the schema.

#include <nlohmann/json_fwd.hpp>

#include "iceberg/table_metadata.h"

namespace firn::iceberg {

// `mapping` with every field of `schema`, each under its present name too. Java's library moves a reused name to its
// new field, which then gets the old one's values from adopted files. Here a name stays with the first that had it.
std::vector<MappedField> ExtendedMapping(std::vector<MappedField> mapping, const Schema& schema);

void SetNameMapping(nlohmann::json& document, const std::vector<MappedField>& mapping);

// A name among `stored` that `mapping` does not lead to the field of that name in `schema`.
std::optional<std::string> FindMisleadingName(const Schema& stored, const Schema& schema,
                                              const std::vector<MappedField>& mapping);

}  // namespace firn::iceberg
