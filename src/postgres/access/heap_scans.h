#pragma once

#include "postgres/pg/server.h"

// A plan reads the heap of a table that is tiered in place with PostgreSQL's own nodes (planner/tiered_paths.h): by an
// index, a bitmap, or a range of TIDs. So those scans are heap's, but for the anchors that they leave out. A sequential
// scan is not among them, since COPY and other extensions use it to get all rows.
namespace firn {

// Call it after AddScanCallbacks, to which it passes all other scans.
void AddHeapScanCallbacks(TableAmRoutine& routine);

// index_fetch_tuple for such a plan. `fetch` starts with heap's own state. It jumps on an error.
bool FetchHeapRow(IndexFetchTableData* fetch, ItemPointer tid, Snapshot snapshot, TupleTableSlot* slot,
                  bool* call_again, bool* all_dead);

}  // namespace firn
