#pragma once

// Whole rows, between slots and batches.

#include <optional>

#include "postgres/table/layout.h"
#include "protocol/batch.h"

namespace firn {

// A row number is shown as a TID, with 31 bits of block and 15 of offset, clear of the values that PostgreSQL reserves.
ItemPointerData ToTid(const TableLayout& layout, uint64_t row);
// None for a TID that no row can have.
std::optional<uint64_t> ToRowNumber(const ItemPointerData& tid);
// With a write buffer, the lower half of the blocks is the heap's, and rows in files have the upper half.
bool IsBufferedRow(const TableLayout& layout, const ItemPointerData& tid);

// The columns of rows being written: the table's, and in format version 3 the row's lineage (its `_row_id`).
iceberg::Schema WrittenSchema(const TableLayout& layout);

// The Error for a value that Iceberg cannot hold.
struct UnstorableRow : Error {
  explicit UnstorableRow(Error error) : Error(std::move(error)) {}
};

// Appends a row of WrittenSchema. If it throws, the batch is as it was.
void AppendRow(const TableLayout& layout, TupleTableSlot* slot, std::optional<int64_t> lineage, protocol::Batch& batch,
               bool clamp = false);

// Sets a field's attribute in a slot that is being filled. A scale field comes after its column. Call it through Pg.
void DecodeField(const Codec& field, const protocol::Column& column, size_t row, TupleTableSlot* slot);

// A row of a batch whose columns are the table's, then the row number, then in version 3 the lineage.
struct FullRow {
  // Fills a virtual slot with values in the current memory context.
  void Store(const TableLayout& layout, TupleTableSlot* slot) const;
  std::optional<int64_t> Lineage(const TableLayout& layout) const;

  const protocol::Batch* batch = nullptr;
  size_t index = 0;
};

// The scan and the SQL that give FullRows, or with `numbered` false the table's columns alone.
protocol::QueryRequest FullRowQuery(const TableLayout& layout, protocol::TableView view, bool numbered);

// What SQL for the engine calls a column: its own name where that is plain and free, to keep plans readable.
std::string EngineName(const TableLayout& layout, size_t column);

}  // namespace firn
