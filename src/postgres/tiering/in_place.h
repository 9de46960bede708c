#pragma once

#include <functional>
#include <optional>
#include <string>

#include "postgres/pg/server.h"

// A table with no partitions is tiered in place: it becomes an Iceberg table whose write buffer is its old heap. Only
// its access method changes, so it keeps its OID and all that hangs on it, and no row is copied. Its policy then moves
// the rows that are due (due_rows.h). docs/tiering-in-place.md has the user's view.
namespace firn {

// Throws Error with all obstacles. For a table that is tiered already, it only sets the options.
void TierInPlace(Oid relid, const std::string& time_column, const std::optional<std::string>& sort_by);

// The way back, once all rows are in the heap. The caller holds AccessExclusiveLock.
void TurnIntoHeap(Oid relid);

// Runs `prepare` under ShareUpdateExclusiveLock, and then takes AccessExclusiveLock in short tries, between which the
// application's statements get through. If that would hold up DDL, it undoes both and starts again.
void LockWithoutHoldingUp(Oid relid, const std::function<void()>& prepare);

}  // namespace firn
