#pragma once

// Between Iceberg's types and values, DuckDB's, and column batches.

#include <duckdb/common/types/data_chunk.hpp>
#include <duckdb/common/types/value.hpp>

#include "iceberg/values/schema.h"
#include "protocol/batch.h"

namespace firn::engine {

duckdb::LogicalType ToDuckType(const iceberg::Type& type);
duckdb::Value ToDuckValue(const iceberg::Type& type, const iceberg::Literal& value);

// A HUGEINT column has the form of a decimal.
protocol::Batch ToBatch(duckdb::DataChunk& chunk);

inline Int128 FromHugeint(duckdb::hugeint_t value) {
  return static_cast<Int128>(static_cast<UInt128>(value.upper) << 64 | value.lower);
}

inline duckdb::hugeint_t ToHugeint(Int128 value) {
  return {static_cast<int64_t>(value >> 64), static_cast<uint64_t>(value)};
}

// Fills `vector` with a column of its type, which has no decimals and no lists.
void FromColumn(const protocol::Column& column, duckdb::Vector& vector);

}  // namespace firn::engine
