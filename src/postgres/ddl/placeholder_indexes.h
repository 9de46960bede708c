#pragma once

#include "postgres/pg/server.h"

namespace firn {

// An Iceberg partition has its parent's non-unique indexes in the catalog, so that those stay valid and dumps restore.
// They stay empty, and the planner never hears of them.
void AddPlaceholderCallbacks(TableAmRoutine& routine);

// Comes before PostgreSQL gives a new row to the table's indexes.
void KeepIndexesEmpty(Relation table);

// Throws Error for an index that would have to do something. Placeholders outlast a DETACH.
void CheckIndexesArePlaceholders(Relation table, bool is_new_table);

}  // namespace firn
