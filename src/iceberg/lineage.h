#pragma once

// Expiry breaks the chain of parents and shortens the log of main. What they said about a snapshot that stays is kept
// in its summary, which other engines carry along, so that no snapshot has to stay for the sake of another.

#include "iceberg/table_metadata.h"

namespace firn::iceberg {

// Writes into the snapshots of `next` what `table` knew of them, and `next` has lost to expiry.
void KeepLineage(const TableMetadata& table, nlohmann::json& next);

// Whether `snapshot_id` is `ancestor_id` or was made from it, also through snapshots that have expired.
bool DescendsFrom(const TableMetadata& table, int64_t snapshot_id, int64_t ancestor_id);

// The snapshot that main pointed at then, if that is still known.
std::optional<int64_t> CurrentAt(const TableMetadata& table, int64_t timestamp_ms);

}  // namespace firn::iceberg
