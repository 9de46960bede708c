#pragma once

#include <functional>

#include "postgres/table/statement_context.h"

namespace firn {

// Call before PostgreSQL runs an ALTER TABLE, of any table. Refuses type changes that would rewrite Iceberg data files,
// unless that is allowed.
// PostgreSQL would reject an Iceberg table's options, so the subcommands that set them are taken out of the statement.
// `editable` returns the statement in a form that may be changed.
TableAlteration PrepareAlteration(Node* statement, const std::function<Node*()>& editable);

// Stores the options that the statement sets. A conversion to Iceberg needs them before the statement ends.
void StoreOptions(TableAlteration& alteration);

// After PostgreSQL has run the statement.
void FinishAlteration(StatementContext& statement, const Node* finished);

}  // namespace firn
