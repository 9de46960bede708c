#pragma once

// CREATE TABLE mostly makes a new Iceberg table. But that may exist already: a user registers it, a client of our REST
// catalog has described it, or it is in another catalog. Whoever knows so puts it into the StatementContext, and the
// relation then takes its columns, field ids and options.

#include "postgres/table/layout.h"
#include "postgres/table/statement_context.h"

namespace firn {

// The one that a running statement has for a relation of that name, or null.
ExistingTable* FindExistingTable(Oid schema, const char* name);
ExistingTable* FindExistingTable(Node* statement);

bool GivesColumns(const CreateStmt* statement);
// Gives the statement the columns and options that it does not have itself.
void CompleteStatement(CreateStmt* statement, ExistingTable& existing);

// Writes our records of the new relation, in the place of making a new Iceberg table.
void RegisterExistingTable(Relation relation, const TableLayout& layout, const ExistingTable& existing);

// After PostgreSQL has run the statement. Throws Error unless the table's rows meet the relation's constraints.
void FinishExistingTable(const ExistingTable& existing);

}  // namespace firn
