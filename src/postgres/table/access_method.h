#pragma once

#include "postgres/bridge/server.h"

namespace firn {

// Set once this connection opens a table of ours. Until then, the hooks that run for every statement have nothing to
// do.
inline bool has_met_iceberg = false;

bool IsIcebergAccessMethod(Oid access_method);
// False for a partitioned table, whose access method is only a default for its partitions, and for one that is gone.
bool IsIceberg(Relation relation);
bool IsIceberg(Oid relid);
// Takes no lock, so the answer may be out of date by the time that a statement has one. False for null.
bool NamesIcebergTable(const RangeVar* name);
// Locks an Iceberg table that a function was given. Throws Error for anything else.
void LockIcebergTable(Oid relid, LOCKMODE lock);

// Each sets its share of the callbacks.
void AddScanCallbacks(TableAmRoutine& routine);
void AddRowCallbacks(TableAmRoutine& routine);
void AddStorageCallbacks(TableAmRoutine& routine);

[[noreturn]] void RefuseIndex();
[[noreturn]] void RefuseForeignKey();
[[noreturn]] void RefuseTableSample();

}  // namespace firn
