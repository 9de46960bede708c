#pragma once

// Which relations are Iceberg tables, and what those cannot have.

#include "postgres/pg/server.h"

namespace firn {

// The access method's callbacks. Its handler sets this when PostgreSQL first opens an Iceberg table in this process.
inline const TableAmRoutine* iceberg_routine = nullptr;
// Until it is set, the hooks that run for every statement have nothing to do.
inline bool HasMetIceberg() { return iceberg_routine != nullptr; }

bool IsIcebergAccessMethod(Oid access_method);
// False for a partitioned table, whose access method is only a default for its partitions, and for one that is gone.
bool IsIceberg(Relation relation);
bool IsIceberg(Oid relid);

// Whether the main fork may hold tuples. Unlike the table's option, it needs no catalog lookup.
inline bool HasHeap(Relation table) { return TransactionIdIsValid(table->rd_rel->relfrozenxid); }
// Takes no lock, so the answer may be out of date by the time that a statement has one. False for null.
bool NamesIcebergTable(const RangeVar* name);
// Locks an Iceberg table that a function was given. Throws Error for anything else.
void LockIcebergTable(Oid relid, LOCKMODE lock);

// Whether a publication sends changes of the table, be it through a parent. The relcache remembers it.
bool IsPublished(Relation table);
// While this is set, rows are being deleted only because they move, and no table counts as published.
inline bool is_moving_rows = false;

[[noreturn]] void RefuseTableSample();

}  // namespace firn
