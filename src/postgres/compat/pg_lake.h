#pragma once

// The names and forms that scripts written for pg_lake use.

#include <optional>

#include "postgres/bridge/server.h"

namespace firn {

void DefinePgLakeSettings();

// The value under pg_lake's name, if that was set more specifically than ours: by SET rather than in a file, say.
std::optional<const char*> PgLakeLocationPrefix();
std::optional<int> PgLakeCopyOnWritePercent();
std::optional<int> PgLakeSnapshotAgeSeconds();

// pg_lake's tables are foreign tables. These let ALTER, DROP and COMMENT ON FOREIGN TABLE reach Iceberg tables.
bool CallsIcebergTableForeign(Node* statement);
void DropTheWordForeign(Node* statement);

// CREATE FOREIGN TABLE ... SERVER pg_lake_iceberg, which is how pg_dump writes them, and the CREATE TABLE that it
// means.
bool NamesPgLakeIcebergServer(const Node* statement);
Node* ToIcebergTableStatement(CreateForeignTableStmt* statement);

}  // namespace firn
