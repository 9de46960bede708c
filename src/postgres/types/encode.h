#pragma once

// From datums to column batches: the one validation that every write passes.

#include "postgres/types/codec.h"
#include "protocol/batch.h"

namespace firn {

// What EncodeValue throws for a value that Iceberg cannot hold exactly. It does not know the column.
struct UnstorableValue {
  Error ForColumn(const std::string& column, const std::string& table) const;

  const char* code;
  const char* reason;
  const char* remedy;
};

// Appends a value that is not NULL. With `clamp`, one out of range becomes the nearest in range.
// Call it through Pg, in a short-lived memory context. After a failure, truncate the column.
void EncodeValue(const Codec& codec, Datum value, bool clamp, protocol::Column& column);

// One primitive value. Throws UnstorableValue.
iceberg::Literal ToLiteral(const Codec& codec, Datum value, bool clamp);

// The engine counts from 1970, so it lacks the last 30 of PostgreSQL's years.
bool IsBeyondEngine(Timestamp timestamp);

}  // namespace firn
