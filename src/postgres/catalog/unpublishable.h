#pragma once

// FOR ALL TABLES covers every logged, plain table whose OID is not below FirstNormalObjectId, and PostgreSQL has no
// hook to leave one out. Subscribers must not get the extension's own tables, and standbys need them, so from version
// 0.3 on they are of the materialized-view kind. docs/storage.md has the rest.

#include <string>

#include "postgres/pg/server.h"

namespace firn {

// Changes the kind of a table that has no constraints or triggers. It keeps its OID and tuples, so older snapshots and
// views on it go on working. `query` gives its columns: pg_upgrade makes the relation anew from that.
void TurnIntoMaterializedView(Oid relid, const std::string& query);

// Makes an empty plain table with the columns, schema and owner of `model`, and an OID that no publication covers.
// pg_upgrade keeps such a table, but not its rows.
void CreateTableWithReservedOid(const std::string& name, Oid model);

// False while the extension is older than 0.3.
bool AreOwnTablesUnpublishable();

// A refresh would empty one of these tables, and some scripts refresh everything in pg_matviews. If the statement is
// such a refresh, this sends a NOTICE and returns true: the caller must not run it.
bool SkipRefreshOfOwnTable(const Node* statement);

}  // namespace firn
