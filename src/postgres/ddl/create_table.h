#pragma once

#include "postgres/table/statement_context.h"

namespace firn {

// CREATE TABLE in any form, also under EXPLAIN, with the access method resolved as PostgreSQL will resolve it.
bool CreatesIcebergTable(Node* statement);

// A temporary table cannot be an Iceberg table, so default_table_access_method does not make it one; PostgreSQL makes
// such tables for itself. Returns whether `statement`, which creates an Iceberg table, was turned to heap.
bool KeepTemporaryTableInHeap(Node* statement);

// Before PostgreSQL runs a statement that creates an Iceberg table. It takes the options out of the statement.
TableCreation PrepareCreation(Node* statement);

// Called for every new Iceberg relation, which gets those options.
void OnIcebergTableCreated(Oid relid);

}  // namespace firn
