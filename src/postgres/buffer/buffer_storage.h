#pragma once

// The life of a write buffer's heap: setting it up, vacuuming it, and giving it up.

#include "postgres/table/layout.h"

namespace firn {

// Whether the option is on, also for a table that is not registered yet.
bool WantsBuffer(Oid relid);

// Gives the table what a heap table has, if it lacks it: a horizon for freezing, and a TOAST table. The caller holds
// AccessExclusiveLock.
void SetUpBuffer(Relation table);

// The caller is replacing the heap by an empty one, and has kept what it needs of the rows and tombstones.
void ResetMarks(const TableLayout& layout);
// Gives the table, its TOAST table and their indexes empty files. While it runs, IsReplacingHeap holds.
void ReplaceHeap(Relation table);
bool IsReplacingHeap();

// pg_class counts all rows of a table that is tiered in place, but only its heap's pages. While this lives, the
// relcache leaves the archived rows out, so that heap's code can work out how many a page holds.
class HeapRowsOnly {
 public:
  HeapRowsOnly(Relation table, float4 archived)
      : table_(table), all_(table->rd_rel->reltuples), own_(all_ > archived ? all_ - archived : -1) {
    if (archived > 0) table_->rd_rel->reltuples = own_;
  }
  HeapRowsOnly(const HeapRowsOnly&) = delete;
  HeapRowsOnly& operator=(const HeapRowsOnly&) = delete;
  ~HeapRowsOnly() {
    if (table_->rd_rel->reltuples == own_) table_->rd_rel->reltuples = all_;
  }

 private:
  Relation table_;
  float4 all_;
  float4 own_;
};

// Heap's VACUUM, for the access method's callback.
void VacuumHeap(Relation table, VacuumParams parameters, BufferAccessStrategy strategy);

// Removes the dead tuples of the heap and its TOAST table, overwrites their bytes, and rebuilds the indexes.
// Returns false if a scan had a page pinned, or another transaction has an index in use. The caller holds
// ShareUpdateExclusiveLock.
bool EraseDeadTuples(Relation table);

}  // namespace firn
