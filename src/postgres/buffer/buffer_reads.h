#pragma once

// A table with a write buffer is the files at its pointer, less its tombstones, plus its heap's rows, all under one
// snapshot. These give the last two.

#include "postgres/buffer/buffer_heap.h"
#include "postgres/table/layout.h"

namespace firn {

// Whether another transaction has replaced the table's heap since the snapshot was taken, which then misses rows.
bool WasResetSince(Oid relid, Snapshot snapshot);
// Throws Error (40001) if so.
void CheckNoResetSince(Oid relid, Snapshot snapshot);

// The places in files whose rows do not count, sorted.
std::vector<Place> TombstonesOf(Oid relid, Snapshot snapshot);

// The tombstones' own places, and all to which compactions have moved those rows.
std::vector<Place> WithForwards(const RowMarks& marks, const std::vector<RowMark>& tombstones, Snapshot snapshot);

// The same for one place, without what BufferUse hides.
std::optional<RowMark> FindTombstone(const RowMarks& marks, Place place, Snapshot snapshot);
bool IsCopy(const RowMarks& marks, Place place, Snapshot snapshot);

// Whether the transaction has removed a later copy of this heap row. See BufferUse::Hide.
bool IsHidden(Relation table, const HeapTupleData& tuple, Snapshot snapshot);

// Visits the buffered rows that a query sees, until `visit` returns false.
void ForEachBufferedRow(Relation table, Snapshot snapshot, const std::function<bool(HeapTuple)>& visit);

// Adds the buffered rows to a view for the engine, with only these columns. The engine holds them in memory, so it
// stops and returns false once they would take more than `budget` bytes, which it reduces.
bool AddBufferedRows(Relation table, const TableLayout& layout, Snapshot snapshot,
                     const std::vector<AttrNumber>& attnums, int64_t& budget, protocol::TableView& view);

// A first `budget` for one request.
int64_t BufferedRowsBudget();

}  // namespace firn
