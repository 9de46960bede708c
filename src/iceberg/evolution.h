#pragma once

// Changes to a table's design. They are pure: nothing is read or written.

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "iceberg/table_metadata.h"
#include "iceberg/values/table_design.h"

namespace firn::iceberg {

TableMetadata NewTable(const std::string& uuid, const std::string& folder, const TableDesign& design,
                       const FileNamer& namer);

// A new table with the schemas, specs, orders and properties of `table`, and no snapshot.
TableMetadata EmptyCopy(const TableMetadata& table, const std::string& uuid, const std::string& folder,
                        const FileNamer& namer);

// The next version of `table`. A schema, spec or sort order that it had before gets its old id back.
// Throws Error if `design` drops a column that is or was partitioned by, or lowers the format version.
TableMetadata EvolveTable(const TableMetadata& table, const TableDesign& design, const FileNamer& namer);

// The spec with no fields, which is added to `document` if `table` has none.
PartitionSpec UnpartitionedSpec(const TableMetadata& table, nlohmann::json& document);

// The design that another engine has given a table. Throws Error if ours cannot have it.
TableDesign DesignOf(const TableMetadata& table);

}  // namespace firn::iceberg
