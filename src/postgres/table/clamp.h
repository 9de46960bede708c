#pragma once

#include "postgres/table/layout.h"

namespace firn {

// For out_of_range_values = 'clamp': replaces the values in `slot` that Iceberg cannot hold by the nearest that it can,
// and redoes what PostgreSQL did with the values given: generated columns, constraints, domains and partition bounds.
// Returns the slot to write, valid until the next call.
TupleTableSlot* ClampRow(Relation relation, const TableLayout& layout, TupleTableSlot* slot);

}  // namespace firn
