#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Whether the statement needs CheckReplicationAfter. Ask before it runs: a statement of another kind may end the
// transaction, and so free its own parse tree.
bool NeedsReplicationCheck(const Node* statement);

// After PostgreSQL has run such a statement: throws Error if that brought pg_firn's own tables into a publication, or
// an Iceberg table into a subscription that cannot apply changes to it. A new Iceberg table is checked when it is
// registered.
void CheckReplicationAfter(const Node* statement);

}  // namespace firn
