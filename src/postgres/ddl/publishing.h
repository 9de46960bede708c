#pragma once

#include <set>

#include "postgres/pg/server.h"

// Subscribers get only what passes through a table's heap, so a published Iceberg table needs a write buffer. A new
// table gets one when it is registered (sync.h). These are for a statement that brings existing ones into a
// publication.
namespace firn {

// `before` is what PublishedIcebergTables gave before the statement.
void PrepareNewlyPublished(const std::set<Oid>& before);

}  // namespace firn
