#pragma once

// Conversions between Iceberg's types and literals, DuckDB's types and vectors, and the protocol's column batches.

#include <duckdb/common/types/data_chunk.hpp>
#include <duckdb/common/types/value.hpp>

#include "iceberg/values/schema.h"
#include "protocol/batch.h"

namespace firn::engine {

duckdb::LogicalType ToDuckType(const iceberg::Type& type);
duckdb::Value ToDuckValue(const iceberg::Type& type, const iceberg::Literal& value);

// Every DECIMAL, and a HUGEINT too, becomes a column of 16-byte integers. Throws Error if the rows are too large for
// the memory that is left.
protocol::Batch ToBatch(const duckdb::DataChunk& chunk);

inline Int128 FromHugeint(duckdb::hugeint_t value) {
  return static_cast<Int128>(static_cast<UInt128>(value.upper) << 64 | value.lower);
}

inline duckdb::hugeint_t ToHugeint(Int128 value) {
  return {static_cast<int64_t>(value >> 64), static_cast<uint64_t>(value)};
}

// Fills `vector` from a column of the same type.
void FromColumn(const protocol::Column& column, duckdb::Vector& vector);

}  // namespace firn::engine
