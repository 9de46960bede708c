#pragma once

#include "postgres/table/layout.h"

namespace firn {

// For out_of_range_values = 'clamp': replaces the values in `slot` that Iceberg cannot hold by the nearest that it can,
// and checks the table's constraints and partition bounds again, which PostgreSQL checked on the values given.
// Returns the slot to write, valid until the next call.
TupleTableSlot* ClampRow(Relation relation, const TableLayout& layout, TupleTableSlot* slot);

}  // namespace firn
