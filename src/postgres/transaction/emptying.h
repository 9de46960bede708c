#pragma once

// The ways to empty a write buffer inside a transaction. buffer/flush_request.h has the one outside any.

#include "postgres/buffer/flush.h"
#include "postgres/table/layout.h"

namespace firn {

// A flush as the whole of a transaction, which holds the commit lock.
void FlushBuffer(Relation table, DueRows* due);

// A flush in the middle of a user's transaction, for a statement that needs all rows in the table's version. It takes
// the lock on all rows and the commit lock, until the transaction ends. Does nothing for a table with no buffer.
void FlushInTransaction(Oid relid);

// Takes the buffered rows out of the heap, and makes them this transaction's pending inserts. So equality deletes reach
// them. The caller holds the lock on all rows.
void TakeOverBufferedRows(Relation table, const SharedLayout& layout);

// For a statement that is about to replace the heap, under AccessExclusiveLock. Its rows, which have these
// `attributes`, and the tombstones become this transaction's pending changes to main. The present command still sees
// them as before. A table that is tiered in place gives up only its tombstones: the caller copies its rows.
void GiveUpBuffer(Relation table, TupleDesc attributes);

// Above READ COMMITTED, throws Error (40001) if a flush or a compaction has moved rows since the transaction's
// snapshot.
void CheckNoRowsMoved(const TableLayout& layout);

}  // namespace firn
