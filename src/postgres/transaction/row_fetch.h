#pragma once

// The executor fetches by TID every row that it updates, locks or fires a trigger on. A request to the engine for each
// would be far too slow, so rows come from the scans that have just returned them, or else from the engine in blocks.

#include <optional>

#include "postgres/table/row_codec.h"

namespace firn {

// An open scan that can give back rows that it has returned. It is registered for as long as it lives. A returned row
// is valid until the next call.
class RowHolder {
 public:
  RowHolder(Oid relid, bool is_cursor, Snapshot snapshot);
  RowHolder(const RowHolder&) = delete;
  RowHolder& operator=(const RowHolder&) = delete;
  virtual ~RowHolder();

  virtual std::optional<FullRow> FindRow(uint64_t row) = 0;

  const Oid relid;
  const bool is_cursor;
  Snapshot snapshot;
  const std::string branch;  // Of a cursor, when it was opened. Empty for main.
};

// The row, whether or not it has been removed since.
std::optional<FullRow> FetchAnyRow(const SharedLayout& layout, uint64_t row);
// The row, if `snapshot` sees it.
std::optional<FullRow> FetchVisibleRow(Relation relation, const SharedLayout& layout, uint64_t row, Snapshot snapshot);

// Keeps FullRows that no scan holds, since they are about to be fetched.
void RememberRows(const SharedLayout& layout, protocol::Batch rows);

// Whether WHERE CURRENT OF may come with a row of this table.
bool HasOpenCursor(Oid relid);
// The oldest among those cursors' snapshots and `statement`.
Snapshot OldestCursorSnapshot(Oid relid, Snapshot statement);
// Each branch numbers its rows by itself, so a cursor's TID would name another row once firn.branch has changed.
void CheckCursorsAreOnBranch(const TableLayout& layout);

void ForgetFetchedRows();

// Finds `row` in a batch of FullRows that is sorted by row number.
std::optional<FullRow> FindInBatch(const protocol::Batch& batch, size_t number_column, uint64_t row);

}  // namespace firn
