#pragma once

#include "postgres/table/statement_context.h"

namespace firn {

// Whether this is a CREATE TABLE, in any form and also under EXPLAIN, whose access method will resolve to Iceberg.
bool CreatesIcebergTable(Node* statement);

// An Iceberg table cannot be temporary, and PostgreSQL creates temporary tables for its own use, which must work under
// default_table_access_method = iceberg. So a temporary table with no USING clause gets USING heap. Returns whether
// `statement`, for which CreatesIcebergTable holds, was changed in that way.
bool KeepTemporaryTableInHeap(Node* statement);

// Before PostgreSQL runs a statement that creates an Iceberg table. It takes the options out of the statement.
TableCreation PrepareCreation(Node* statement);

// Called for every new Iceberg relation. Stores the options that PrepareCreation took out.
void OnIcebergTableCreated(Oid relid);

}  // namespace firn
