#pragma once

// A table with no rows accepts a column whose value for existing rows Iceberg cannot record. Its earlier snapshots may
// have rows all the same, and those lack the value.

#include "postgres/table/layout.h"

namespace firn {

// A new column's value for existing rows. If Iceberg cannot record it, that is NULL; or if there are rows, an Error.
iceberg::Literal CheckedInitialDefault(const TableLayout& layout, size_t column, Datum value);
// The same check for each column that the present statement has added.
void CheckInitialDefaults(const TableLayout& layout, TupleDesc attributes);
// DeriveLayout, with that check.
std::shared_ptr<TableLayout> DeriveCheckedLayout(Relation relation, TupleDesc attributes);

// The columns that the present statement has added or changed without a value for existing rows.
// Throws Error if there is one, and a tag or a branch other than main has rows.
std::vector<iceberg::FieldId> FindUnfilledColumns(Relation relation, const TableLayout& layout,
                                                  const Definition& stored);

}  // namespace firn
