#pragma once

// From datums to column batches. Every value that the backend writes is checked against Iceberg's range here.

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

// Whether a finite timestamp is too late for the engine, whose 64 bits count from 1970 instead of 2000, and so end 30
// years before PostgreSQL's.
bool IsBeyondEngine(Timestamp timestamp);

}  // namespace firn
