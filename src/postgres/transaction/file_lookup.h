#pragma once

// The backend's side of a lookup (protocol/lookup_messages.h).

#include <memory>

#include "postgres/catalog/row_marks.h"
#include "postgres/client/engine_call.h"
#include "protocol/lookup_messages.h"

namespace firn {

struct LookupResult {
  protocol::LookupRequest::Reply reply;
  std::unique_ptr<EngineCall> rest;  // Set if more batches follow.
};

// The engine is not asked if the bounds of the version's files rule the conditions out, as they do for a rising key.
LookupResult LookUp(Oid relid, protocol::LookupRequest request);

// For a row of the result. Its file is 0 if the row is in none yet.
Place PlaceAt(const protocol::Batch& rows, size_t row);
void DropPlaces(protocol::Batch& rows);

// Tells whether the write buffer has removed a row that a lookup has found. That is quicker than to send the engine all
// tombstones, unless there are many rows.
class TombstoneFilter {
 public:
  TombstoneFilter(Oid relid, Snapshot snapshot) : relid_(relid), snapshot_(snapshot) {}

  // Leaves in `rows` those that the snapshot sees.
  void Apply(protocol::Batch& rows);

 private:
  Oid relid_;
  Snapshot snapshot_;
  size_t tested_rows_ = 0;
  std::optional<std::vector<Place>> all_;
};

}  // namespace firn
