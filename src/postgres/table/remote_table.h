#pragma once

// A remote table is an Iceberg table of ours in all but this: another catalog keeps its pointer, and other engines
// commit to it without asking us. See docs/remote-tables.md.
//
// A transaction loads the table when it first needs it, and at READ COMMITTED again for each statement. Once it has
// removed rows or altered the table it keeps that version, on which those changes build.

#include <map>

#include "postgres/table/layout.h"
#include "protocol/remote_messages.h"

namespace firn {

struct RemoteState {
  protocol::CatalogEntry entry;
  std::string base;  // The catalog's version. Empty if this transaction creates the table.
  MetadataPointer pointer;
  iceberg::TableDesign design;
  TimestampTz statement = 0;  // That it was loaded for.
  bool is_kept = false;
  bool is_written = false;   // The transaction may have rows for these columns.
  bool may_write = false;    // CheckMayWriteRemote has passed.
  bool is_followed = false;  // The relation has the options that stand for `design`.
  bool is_move = false;      // See transaction/remote_commit.h.
};

// Loads the table if need be. Throws Error if the catalog has another table under its name now.
RemoteState& RemoteStateOf(Oid relid);
inline MetadataPointer RemotePointer(Oid relid) { return RemoteStateOf(relid).pointer; }
// All that this transaction has loaded.
std::map<Oid, RemoteState>& RemoteStates();
// The next use loads it again, unless its version is kept.
void ExpireRemoteState(Oid relid);
// For a statement with a snapshot of its own: the same, even if it was kept, unless DDL or a move builds on it. The
// caller knows that the transaction has removed no row.
void ReleaseRemoteState(Oid relid);
// A constraint must be validated against every committed row. Throws 40001 if a kept version lacks some.
void RequireNewestRemoteState(Oid relid);
void ForgetRemoteStates();

// For a table that has no relation yet. They note the credentials that the catalog vends.
protocol::DescribedTable LoadRemoteTable(const OptionList& options);
protocol::DescribedTable CreateRemoteTable(const TableLayout& layout, const iceberg::TableDesign& design);

// Another engine may have changed the columns since the relation last followed them. Reading needs only those that the
// relation has. A write needs all, or an UPDATE would lose the values of the others.
void CheckMayReadRemote(const TableLayout& layout);
void CheckMayWriteRemote(const TableLayout& layout);

// Whether the two have the same fields, in any order.
bool HaveSameFields(const iceberg::Schema& a, const iceberg::Schema& b);

}  // namespace firn
