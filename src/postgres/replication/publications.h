#pragma once

// An Iceberg table's changes are not in the WAL, so a publication would list it and send none of them. pg_firn's own
// tables are in the WAL, but their rows are about this database's files. So no publication may cover either kind.

#include <optional>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

// The table, and the partitioned tables above it.
List* WithAncestors(Oid relid);

// The name of a publication that covers the table: itself, or through a parent or a schema.
std::optional<std::string> FindPublicationOf(Oid relid);

// Throws Error if a publication covers this table, which is or is about to be an Iceberg table.
void CheckNotPublished(Oid relid);

// The same for all Iceberg tables, and for pg_firn's own.
void CheckPublications();

// Two concurrent transactions may each pass these checks: one publishes a schema while the other puts an Iceberg table
// in it. So a transaction that made either check calls CheckPublications again before it commits, under a lock that
// admits one at a time.
void InstallPublicationCallback();

}  // namespace firn
