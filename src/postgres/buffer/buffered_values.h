#pragma once

// A buffered row must survive its flush unchanged, and one that cannot be written would block every flush. So it is
// checked, and given the form that a file would return, before it goes into the heap.

#include "postgres/table/layout.h"

namespace firn {

// For AppendRow with a buffered row. Its own values are in range. The default of a later column may not be, but only if
// the table clamped values when that was added.
inline constexpr bool kClampsDefaults = true;

struct CheckedRow {
  TupleTableSlot* values = nullptr;  // The given slot, or one that is valid until the next call.
  int64_t bytes = 0;                 // As the engine gets it.
};

// Throws Error for a value that Iceberg cannot hold, unless the table clamps those.
CheckedRow CheckRow(Relation table, const TableLayout& layout, TupleTableSlot* slot);

// A table that is tiered in place takes any row, and is checked here instead, when the row is due to move. Returns
// false, with the batch as it was, if Iceberg cannot hold the row or the engine might lack the memory for it.
bool TryAppendRow(const TableLayout& layout, TupleTableSlot* slot, protocol::Batch& batch);

// False if a flush might lack the memory for the row.
bool FitsBuffer(const CheckedRow& row);
[[noreturn]] void RefuseForBuffer(const TableLayout& layout, const CheckedRow& row);

// Fills a virtual slot with a buffered row. Its values point into `tuple`, or into the current memory context.
void StoreBufferedRow(const TableLayout& layout, HeapTuple tuple, TupleTableSlot* slot);

}  // namespace firn
