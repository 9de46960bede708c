#pragma once

// A statement on a table with a write buffer starts small: its rows go to the heap, and it locks them one by one. Once
// it has written kLargeStatementRows, it goes on as on a table with no buffer: new rows stream to files, and removed
// ones are a bitmap. That needs the lock on all rows. If others keep it from getting that, it stays small, and only
// takes longer.

#include <functional>
#include "postgres/buffer/buffer_use.h"

namespace firn {

// These wait only briefly. `lock` is told whether to wait, and returns whether it has the lock.
bool TryToLock(const std::function<bool(bool)>& lock);
bool TryToLockAllRows(Oid relid);

// Whether `command` has become large and holds the lock on all rows, and the row needs nothing else: no transaction
// has locked or moved it since `snapshot`. It counts `rows` more removed rows first.
bool CoversRow(const TableLayout& layout, uint64_t row, CommandId command, Snapshot snapshot, int64_t rows);

// The same for all the rows of these files.
bool CoversFiles(const TableLayout& layout, const protocol::ScanReport& report, CommandId command, Snapshot snapshot);

// For a statement that is known to be about to remove that many rows.
void ExpectLargeStatement(const TableLayout& layout, CommandId command);

}  // namespace firn
