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
  kProperties,  // The same, with options, comments or indexes that did change.
  kNewIndex,    // The same, with an index for which it is to get a write buffer.
  kRowType,     // Any relation whose attributes changed: Iceberg tables may store its rows as composites.
};

void MarkChanged(Oid relid, TableChange how);
bool HasUnsyncedTables();
void ForgetChangedTables();

// Bring the metadata of all marked tables, or of one, into line with their relations.
void SyncChangedTables();
void SyncIfChanged(Oid relid);

// Writing a version takes the table's commit lock until the transaction ends. DDL such as COMMENT lets others go on
// writing, and that lock would block their commits. So a table that is not under AccessExclusiveLock is deferred to our
// own commit, which takes the commit locks in order.
std::set<Oid> DeferredTables();
void SyncDeferredTables();

// Registers a heap table that is about to become an Iceberg table with these options.
void RegisterConvertedTable(Oid relid, const OptionList& options);

// A request with the location and a new uuid for the table, as if it were created now. The caller fills in `design`.
protocol::CreateTableRequest NewTableRequestFor(Relation relation, const TableLayout& layout);

}  // namespace firn
