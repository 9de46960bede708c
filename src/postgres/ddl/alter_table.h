#pragma once

#include <functional>

#include "postgres/table/statement_context.h"

namespace firn {

// Before PostgreSQL runs an ALTER TABLE, of any table. It refuses changes that would rewrite data files, and takes
// those to an Iceberg table's options out of the statement. `editable` returns a form of it that may be changed.
TableAlteration PrepareAlteration(Node* statement, const std::function<Node*()>& editable);

// Stores the options that the statement sets. A conversion to Iceberg needs them before the statement ends.
void StoreOptions(TableAlteration& alteration);

// After PostgreSQL has run the statement.
void FinishAlteration(StatementContext& statement);

}  // namespace firn
