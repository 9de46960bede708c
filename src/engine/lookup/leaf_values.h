#pragma once

// The values of one leaf column of a Parquet file, as those of an Iceberg type.

#include <parquet/column_reader.h>
#include <parquet/schema.h>

#include <optional>

#include "protocol/batch.h"

namespace firn::engine {

// Whether the leaf is stored as the specification says for `type`, or for a type that widens to it. The functions below
// need that. Any other leaf is left to DuckDB.
bool HasStandardForm(const parquet::ColumnDescriptor& leaf, const iceberg::Type& type);

// From statistics or a column index. NULL if the bytes are no value of the leaf.
iceberg::Literal DecodeBound(const parquet::ColumnDescriptor& leaf, const iceberg::Type& type, std::string_view bytes);

// The hash under which a bloom filter of the leaf has the value.
uint64_t BloomHash(const parquet::ColumnDescriptor& leaf, const iceberg::Literal& value);

// One data page. It has an entry for each value, NULL or empty list.
struct LeafPage {
  size_t ByteSize() const;
  size_t rows() const { return repetitions.empty() ? values.size() : row_starts.size(); }

  protocol::Column values;           // NULL for an entry that has no value.
  std::vector<int16_t> definitions;  // Of each entry, if the leaf is inside a struct or a list.
  std::vector<int16_t> repetitions;  // Of each entry, if it is inside a list.
  std::vector<uint32_t> row_starts;  // The first entry of each row, likewise.
};

// Reads all that is left of `reader`, which should be that many rows.
LeafPage DecodePage(parquet::ColumnReader& reader, const iceberg::Type& type, size_t rows);

}  // namespace firn::engine
