#pragma once

// DDL on remote tables (table/remote_table.h). It writes drafts as on any table, and their difference from the
// catalog's version is sent when the transaction commits.

#include "postgres/table/layout.h"
#include "postgres/table/statement_context.h"

namespace firn {

// Fills in the names that the table has in its catalog, if the options name a catalog.
void AddRemoteOptions(OptionList& options, const RangeVar* relation);

// For CREATE TABLE: the catalog's table, unless the statement is to make it.
std::optional<ExistingTable> FindInCatalog(CreateStmt* statement);
// Asks the catalog to make it.
ExistingTable CreateInCatalog(Relation relation, const TableLayout& layout);
// Once the relation is registered.
void NoteRemoteTable(Oid relid, const protocol::DescribedTable& table);

// Checks that the user may use the table's server, which cannot be dropped without it from then on.
void DependOnCatalog(Oid relid, const OptionList& options);
void CheckKeepsCatalog(const OptionList& before, const OptionList& after);

// The catalog's table outlives the relation, so rows that are on their way there must arrive first.
void PrepareRemoteDrop(Oid relid);

// Brings the relation's columns and options up to date with what other engines have done, before ALTER TABLE.
void FollowCatalog(Node* statement);

// Before `design` is drafted. Returns false if there is nothing to draft.
bool PrepareRemoteDesign(const TableLayout& layout, const Definition& stored, iceberg::TableDesign& design);

}  // namespace firn
