#pragma once

// Rows by number. The executor asks for one for every row that it updates, locks or fires a trigger on, so they come
// from the scans that have just passed them, or else from the engine in blocks.

#include <optional>

#include "postgres/table/row_codec.h"

namespace firn {

// An open scan of a table, known here for as long as it lives. A returned row is valid until the next call.
class RowHolder {
 public:
  RowHolder(Oid relid, bool is_cursor);
  RowHolder(const RowHolder&) = delete;
  RowHolder& operator=(const RowHolder&) = delete;
  virtual ~RowHolder();

  virtual std::optional<FullRow> FindRow(uint64_t row) = 0;

  const Oid relid;
  const bool is_cursor;
  const std::string branch;  // Of a cursor, when it was opened. Empty for main.
};

// The row, whether or not it has been removed since.
std::optional<FullRow> FetchAnyRow(const SharedLayout& layout, uint64_t row);
// The row, if `snapshot` sees it.
std::optional<FullRow> FetchVisibleRow(Relation relation, const SharedLayout& layout, uint64_t row, Snapshot snapshot);

// Whether WHERE CURRENT OF may come with a row of this table.
bool HasOpenCursor(Oid relid);
// Each branch numbers its rows by itself, so a cursor's TID would name another row once firn.branch has changed.
void CheckCursorsAreOnBranch(const TableLayout& layout);

void ForgetFetchedRows();

// The place of `row` in a batch of FullRows that ascend by number, or none.
std::optional<FullRow> FindInBatch(const protocol::Batch& batch, size_t number_column, uint64_t row);

}  // namespace firn
