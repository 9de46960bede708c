#pragma once

// A partitioned index is valid only if every partition has a matching index, and an Iceberg table can have no real
// one. So an Iceberg partition has its parent's non-unique indexes as placeholders, which also lets dumps restore.
// They exist in the catalog, but stay empty and are hidden from the planner.

#include "postgres/pg/server.h"

namespace firn {

// Sets the callbacks for building an index and for speculative insertion.
void AddPlaceholderCallbacks(TableAmRoutine& routine);

// After tuple_insert, the executor inserts into each of the table's indexes. Call this before it does: it replaces
// aminsert in the indexes' relcache entries.
void KeepIndexesEmpty(Relation table);

// Throws Error for a unique or exclusion index, and for any index on a new Iceberg table that is not a partition.
// An existing table may keep its placeholders after DETACH PARTITION.
void CheckIndexesArePlaceholders(Relation table, bool is_new_table);

}  // namespace firn
