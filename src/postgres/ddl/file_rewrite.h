#pragma once

#include <vector>

#include "postgres/table/layout.h"

// Some changes that heap accepts cannot be said in Iceberg's metadata. With firn.allow_rewrite they replace all data
// files, as one truncation and insert. Mostly PostgreSQL's own rewrite computes the rows (rewrite.h). But it adds a
// column with any constant default without one, so for a default that Iceberg cannot record, this copies the rows
// itself.
namespace firn {

// Whether the setting allows it, or the table is tiered in place and has no archived row yet.
bool MayRewriteFiles(Oid relid);
// The hint of a refusal, with the setting and the table's size.
std::string RewriteHint(Oid relid);
// Throws Error if a branch or tag has rows, which would be left without the new values.
void CheckOnlyMainHasRows(const TableLayout& layout);

// Removes all rows of main's files for later commands, and has older snapshots fail. The present command still sees
// them.
void GiveUpFiles(const TableLayout& layout);

// The columns that the present statement has added with such a default, if the files may be rewritten for them.
std::vector<AttrNumber> ColumnsToFill(const TableLayout& layout, TupleDesc attributes);
// Gives them their defaults in a row from a file.
void FillColumns(const std::vector<AttrNumber>& attnums, TupleTableSlot* row);
// At the end of an ALTER TABLE: rewrites the table's files if it has any such column.
void FillNewColumns(Oid relid);

}  // namespace firn
