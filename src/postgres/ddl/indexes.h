#pragma once

// An index of an Iceberg table covers its write buffer, and a key needs that buffer. For rows in files, a B-tree only
// decides how they are written. docs/keys.md has the rules.

#include "iceberg/values/table_design.h"
#include "postgres/table/layout.h"

namespace firn {

// Before PostgreSQL runs a CREATE INDEX, which may be of any table.
void PrepareIndexCreation(const IndexStmt* statement);

// When an index of an Iceberg table is built or rebuilt. Throws Error for an exclusion constraint.
void OnIndexBuild(Relation table, Relation index);

// Whether the table has a unique index or a foreign key, or is published, and so must have a write buffer.
bool NeedsBuffer(Relation table);

// Turns the option on, if the table needs that, or if it has a new index and the option is not set.
void TurnOnBufferForIndexes(Relation table, bool has_new_index);

// Fills in the members that come from indexes.
void AddIndexesToDesign(Relation table, const TableLayout& layout, iceberg::TableDesign& design);

}  // namespace firn
