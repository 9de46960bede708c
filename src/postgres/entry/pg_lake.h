#pragma once

// The forms of DDL that scripts written for pg_lake use.

#include "postgres/pg/server.h"

namespace firn {

// pg_lake's tables are foreign tables. These let ALTER, DROP and COMMENT ON FOREIGN TABLE reach Iceberg tables.
bool CallsIcebergTableForeign(Node* statement);
void RewriteForPlainTable(Node* statement);

// CREATE FOREIGN TABLE ... SERVER pg_lake_iceberg, which is how pg_dump writes them, and the CREATE TABLE that it
// means.
bool NamesPgLakeIcebergServer(const Node* statement);
Node* ToIcebergTableStatement(CreateForeignTableStmt* statement);

}  // namespace firn
