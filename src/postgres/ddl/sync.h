#pragma once

// Makes Iceberg metadata follow the relations that DDL has changed. The schema is derived from the relation as
// PostgreSQL left it, so no kind of statement needs a case of its own. The new version is written at once and its
// pointer moved inside the transaction, so it appears at commit or never.

#include <set>

#include "postgres/pg/server.h"
#include "postgres/table/layout.h"

namespace firn {

enum class TableChange : uint8_t {
  kRelation,    // An Iceberg table that may have changed, or a table that has become or ceased to be one.
  kProperties,  // The same, with options or comments that did change.
  kRowType,     // Any relation whose attributes changed: Iceberg tables may store its rows as composites.
};

void MarkChanged(Oid relid, TableChange how);
bool HasUnsyncedTables();
void ForgetChangedTables();

void SyncChangedTables();
void SyncIfChanged(Oid relid);

// Tables that were changed under a lock which lets others write wait for the commit, which locks them in order.
std::set<Oid> DeferredTables();
void SyncDeferredTables();

// Registers a heap table that is about to become an Iceberg table.
void RegisterConvertedTable(Oid relid);

// A folder and a uuid for the table, as if it were made now. The design is left out.
protocol::CreateTableRequest NewPlaceFor(Relation relation, const TableLayout& layout);

}  // namespace firn
