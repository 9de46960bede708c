#pragma once

#include "postgres/table/layout.h"

namespace firn {

// A table's design is what DDL decides of its Iceberg metadata: the schema with comments and constant defaults, the
// partition spec, the sort order and the properties. This derives it from the relation.
// Throws Error if Iceberg cannot have such a table.
iceberg::TableDesign DesignOf(Relation relation, const TableLayout& layout);

// Throws Error unless the table can be tiered in place by this column.
void CheckTimeColumn(Relation table, const std::string& name);

// The options `partition_by`, `sort_by` and `time_column` name columns. If any were renamed since the schema `before`,
// this updates the options, in `layout` and in the catalog. Throws Error if a column that they name was dropped.
void FollowRenamedColumns(TableLayout& layout, const iceberg::Schema& before);

}  // namespace firn
