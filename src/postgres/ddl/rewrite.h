#pragma once

// PostgreSQL rewrites a table by copying its rows into a transient relation and swapping the two relations' files.
// An Iceberg table's rows belong to its OID, so the transient relation is never a table of its own:
//
//   heap to Iceberg     its rows are inserted into the table being converted.
//   Iceberg to heap     it gets a TOAST table, and the table is unregistered afterwards.
//   Iceberg to Iceberg  no row is copied. The first one shows what PostgreSQL put in any new columns,
//                       and that becomes their initial default. Or all are copied: see file_rewrite.h.
//                       If the table is tiered in place, the rows of its heap go to the transient relation's.
//   A refresh           see materialized_views.h.

#include "postgres/table/layout.h"
#include "postgres/table/statement_context.h"

namespace firn {

// A transient relation was made for `relid`.
void BeginRewrite(Oid relid, Oid transient, bool to_iceberg);

// Keeps a note of the rewrite until the outermost ALTER TABLE ends.
TableRewrite& NoteRewrite(Oid relid, TableRewrite rewrite);

// Whether a scan of `relid` is a rewrite's that can stop after one row.
bool RewriteNeedsOneRowOnly(Oid relid);
// Whether it can do without that row too, since no column is new or recomputed.
bool RewriteNeedsNoRow(Oid relid);

// True once for a rewrite that keeps the files of a table with a write buffer. The table is about to get the transient
// relation's empty heap, so the caller must give up the buffer.
bool TakeBufferForRewrite(const TableLayout& layout);
// True once for a rewrite that replaces the files, which the caller must give up.
bool TakeFilesForRewrite(Oid relid);

// Whether `relid` is becoming a heap table, which gets the rows of main.
bool RewriteCopiesRows(Oid relid);

// Whether a rewrite of `relid` from Iceberg to Iceberg got no row, from which to learn what PostgreSQL computes.
bool RewriteFoundNoRow(Oid relid);
// The same, for one that sets a generation expression.
bool RewriteRecomputedNoRow(Oid relid);

enum class RewrittenRow : uint8_t { kIsKeptInFile, kGoesToFile, kGoesToHeap };
// Takes a row for the transient relation of `table`. Throws Error if it has values that only a rewrite of data files
// could store.
RewrittenRow TakeRewrittenRow(Relation table, TupleTableSlot* slot);

}  // namespace firn
