#pragma once

// Parquet files that were not written for Iceberg have no field ids. The table property "schema.name-mapping.default"
// maps their column names to ids. Other engines add such files without updating the mapping, so once a table has one,
// we extend it at every schema change.

#include <nlohmann/json_fwd.hpp>

#include "iceberg/table_metadata.h"

namespace firn::iceberg {

// `mapping`, extended with every field of `schema` and its present name. When a name is reused, Iceberg's Java library
// moves it to the new field, which then reads the old field's values from files without ids. Here a name keeps the
// first field that had it.
std::vector<MappedField> ExtendedMapping(std::vector<MappedField> mapping, const Schema& schema);

void SetNameMapping(nlohmann::json& document, const std::vector<MappedField>& mapping);

// `stored` has the columns of a file without field ids. Returns one whose name is in `schema`, but which `mapping` does
// not map to that field.
std::optional<std::string> FindMisleadingName(const Schema& stored, const Schema& schema,
                                              const std::vector<MappedField>& mapping);

}  // namespace firn::iceberg
