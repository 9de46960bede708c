#pragma once

// ADD COLUMN rewrites no data file: existing rows get the new column's value from Iceberg's initial-default. That
// cannot hold an array, for example, or a value that differs by row. Such a column is refused if the table has rows.
//
// An empty table accepts it, but its earlier snapshots may have rows, which lack the value. The column is then called
// unfilled, and a table property (UnfilledProperty) keeps a rollback or a new branch or tag from reviving those rows.

#include "postgres/table/layout.h"

namespace firn {

// Converts a new column's value for existing rows to an initial-default. If Iceberg cannot record it, throws Error if
// any branch or tag has rows, and otherwise returns NULL.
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
