#pragma once

// A table with no rows accepts a column whose value for existing rows Iceberg cannot record. Its earlier snapshots may
// have rows all the same, and those lack the value.

#include "postgres/table/layout.h"

namespace firn {

// The columns that the present statement has added or changed in that way.
// Throws Error if there is one, and a tag or a branch other than main has rows.
std::vector<iceberg::FieldId> FindUnfilledColumns(Relation relation, const TableLayout& layout,
                                                  const Definition& stored);

}  // namespace firn
