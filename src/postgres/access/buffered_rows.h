#pragma once

// The row callbacks' work on a table with a write buffer: heap's own, on the tuple that a RowTrail finds.

#include "postgres/table/layout.h"

namespace firn {

// Returns false, having done nothing, if the row is to go straight to a file. `token` is for ON CONFLICT.
bool InsertIntoBuffer(Relation table, TupleTableSlot* slot, CommandId command,
                      std::optional<uint32> token = std::nullopt);

// The arguments of the callbacks that lock, update or delete a row.
struct RowAccess {
  Relation table;
  ItemPointer tid;
  CommandId command;
  Snapshot snapshot;
  TM_FailureData* failure;
};

// For a row from a file whose new version was inserted into the buffer. On heap that version inherits the lock of an
// upsert, and applications go by its xmax to tell an update from an insert.
void KeepLockOnSuccessor(const RowAccess& row, ItemPointerData successor);

// Whether the following functions are to be used for the row. Otherwise it is the transaction's own row in a file, or
// the lock on all rows covers it. With `removes`, it counts towards a large statement.
bool GoesThroughBuffer(const TableLayout& layout, const RowAccess& row, bool removes);

TM_Result DeleteThroughBuffer(const TableLayout& layout, const RowAccess& row, bool wait, bool changing_partition);
// Where AlwaysUsesBuffer holds, these two also serve for the transaction's own row in a file, once that is removed
// there.
void DeleteOwnRowThroughBuffer(const RowAccess& row);
TM_Result UpdateThroughBuffer(const SharedLayout& layout, const RowAccess& row, TupleTableSlot* slot, bool wait,
                              LockTupleMode* lock_mode, TU_UpdateIndexes* update_indexes);
// As heap does, it sets `row.tid` to the version that it has locked.
TM_Result LockThroughBuffer(const TableLayout& layout, const RowAccess& row, LockTupleMode mode,
                            LockWaitPolicy wait_policy, uint8 flags);

// Whether a snapshot sees a version of a row that was found under a later one, be it in another place.
bool WasSeenBy(Relation table, const TableLayout& layout, ItemPointerData tid, Snapshot snapshot);

// Above READ COMMITTED, after such a row was updated or deleted. The transaction's snapshot must not go on seeing it in
// that other place.
void HideFromOwnSnapshot(const TableLayout& layout, const RowAccess& row);

// For WHERE CURRENT OF: the version of a cursor's row that `snapshot` sees, if any.
std::optional<ItemPointerData> VersionOfCursorRow(Relation table, const TableLayout& layout, ItemPointerData tid,
                                                  Snapshot snapshot);

}  // namespace firn
