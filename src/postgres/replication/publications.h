#pragma once

#include <optional>
#include <set>
#include <string>

#include "postgres/pg/server.h"

// A publication sends what is in the WAL of a table's heap. So an Iceberg table in one must have a write buffer, and
// nothing may change its rows by going round that. pg_firn's own tables are about this database's files, and no
// publication may cover them.
namespace firn {

// The table, and the partitioned tables above it.
List* WithAncestors(Oid relid);

// The publications that cover the table: itself, or through a parent or a schema.
List* PublicationsOf(Oid relid);
// The name of one of them.
std::optional<std::string> FindPublicationOf(Oid relid);

std::set<Oid> PublishedIcebergTables();

// For a change to main that goes round the heap. `action` is what the user asked for, such as "add files to".
void CheckNotPublished(Oid relid, const char* action);

// Throws Error if a publication covers pg_firn's own tables.
void CheckPublications();

// One transaction may publish a schema while another puts an Iceberg table in it, and neither gives that a buffer. So
// each such transaction looks again before it commits, under a lock that admits one at a time.
void CheckPublicationsAtCommit();
void InstallPublicationCallback();

}  // namespace firn
