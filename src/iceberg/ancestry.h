#pragma once

// A fast-forward follows the chain of "parent-snapshot-id", and time travel reads "snapshot-log". Expiry breaks the
// chain and trims the log, even for snapshots that it keeps, such as tagged ones. So it copies what they said about a
// kept snapshot into that snapshot's summary, which other engines preserve.

#include "iceberg/table_metadata.h"

namespace firn::iceberg {

// `next` is the document of `table` after an expiry. Notes in each of its snapshots the nearest ancestor that is left,
// and the periods that were trimmed from the log.
void PreserveAncestry(const TableMetadata& table, nlohmann::json& next);

// Whether `snapshot_id` is `ancestor_id` or was made from it, also through snapshots that have expired.
bool DescendsFrom(const TableMetadata& table, int64_t snapshot_id, int64_t ancestor_id);

// The snapshot that main pointed at, at that time, if that is still known.
std::optional<int64_t> CurrentAt(const TableMetadata& table, int64_t timestamp_ms);

}  // namespace firn::iceberg
