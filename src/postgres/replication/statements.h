#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Asked beforehand, since other statements may free themselves by ending the transaction.
bool BearsOnReplication(const Node* statement);

// After PostgreSQL has run such a statement: throws Error if that brought an Iceberg table into a publication, or
// into a subscription that cannot keep it. A table that becomes an Iceberg table is checked when it is registered.
void CheckReplicationAfter(const Node* statement);

}  // namespace firn
