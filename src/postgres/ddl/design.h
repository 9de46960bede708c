#pragma once

#include "postgres/table/layout.h"

namespace firn {

// All that other engines learn of the relation: its layout and options, with comments and constant defaults.
// Throws Error if Iceberg cannot have such a table.
iceberg::TableDesign DesignOf(Relation relation, const TableLayout& layout);

// Respells `partition_by` and `sort_by`, in the layout and in the catalog, after columns of `before` were renamed.
// Throws Error if one that they name was dropped.
void FollowRenamedColumns(TableLayout& layout, const iceberg::Schema& before);

}  // namespace firn
