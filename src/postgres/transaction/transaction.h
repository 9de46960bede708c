#pragma once

// Iceberg's files never change, and it knows nothing of commands or savepoints. So a transaction's changes stay private
// to its backend, in a PendingTable for each table and branch, and its own reads see them laid over the committed
// version (ViewOf). Just before the commit record, each changed table gets one new Iceberg snapshot, and its metadata
// pointer is moved. An abort has only files to delete. docs/storage.md describes the whole.

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "postgres/catalog/records.h"
#include "postgres/table/versions.h"
#include "postgres/transaction/pending_table.h"

namespace firn {

// The steps of a transaction's end, which entry/transaction_hooks.cpp calls.
bool HasUsedIcebergTables();
// All files are durable and all pointers moved when this returns. PostgreSQL's commit record then decides.
// `altered` are tables for which DDL has yet to write a version: `publish_alterations` does, under their commit locks.
void CommitTables(const std::set<Oid>& altered, const std::function<void()>& publish_alterations);
void FinishPreCommit();
// Throws Error if the transaction has changed an Iceberg table.
void FinishPrePrepare(bool has_altered_tables);
void EndTransaction(bool committed);
void RollBackSubtransaction(SubTransactionId subtransaction);

// The branch that the connection reads and writes, or empty for main. ALTER TABLE checks and converts the rows of main,
// whatever firn.branch says.
std::string BranchOf(const TableLayout& layout);

// Lives until the transaction ends.
PendingTable& PendingFor(const TableLayout& layout);
PendingTable& PendingOnMain(const TableLayout& layout);

// Has the commit flush the table's write buffer, even if the transaction changes no file.
void FlushAtCommit(const TableLayout& layout);

// Whether the connection reads and writes through the table's write buffer. Only main has one.
bool UsesBuffer(const TableLayout& layout);
// Whether even a large statement does. Subscribers get only what passes through the heap, and the application of a
// table that is tiered in place must not wait for a lock on all rows.
bool AlwaysUsesBuffer(Relation table, const TableLayout& layout);

// PostgreSQL calls pre-commit and pre-prepare callbacks in the reverse order of their registration, so another
// extension's may run statements after ours has had its only chance to store the transaction's changes.
bool IsPastPreCommit();

// These throw Error if IsPastPreCommit, or if firn.branch names a branch that the table lacks.
void CheckMayChangeRows(const TableLayout& layout);
PendingTable& PendingForWrite(const TableLayout& layout);

// Throws Error if firn.branch names a branch that the table lacks.
void CheckBranchExists(const TableLayout& layout);

// The table as `snapshot` sees it, but for its buffered rows (buffer/buffer_reads.h). With `numbered`, its rows get the
// numbers that TIDs stand for.
protocol::TableView ViewOf(Relation relation, const TableLayout& layout, Snapshot snapshot, bool numbered);

// The same without the tombstones, for a lookup.
protocol::TableView ViewOfFiles(Relation relation, const TableLayout& layout, Snapshot snapshot, bool numbered);
// That for the newest version of main, with all of the transaction's changes. SERIALIZABLE counts it as no read.
protocol::TableView NewestViewOfFiles(Relation relation, const MetadataPointer& newest, bool numbered);
// The same for a branch other than the connection's, or for main if `branch` is empty. Its rows get no numbers.
protocol::TableView ViewOfBranch(Relation relation, const TableLayout& layout, Snapshot snapshot,
                                 const std::string& branch);

// Gives numbers to the committed rows of main that `snapshot` sees.
void NumberRowsOfMain(Relation relation, const TableLayout& layout, Snapshot snapshot);

// Looks for a branch or tag that may have rows, in the table's newest version with this transaction's changes, and
// returns its description for a message. It looks at main only if `with_main` is set.
std::optional<std::string> FindRefWithRows(const TableLayout& layout, bool with_main);

uint64_t InsertedRowCount(const TableLayout& layout);

// Whether any table has changes that other processes cannot see.
bool HasPendingChanges();
bool HasPendingChanges(Oid relid, bool removals_only);

// Some statements work on a table's newest version as a whole, and pending changes are not in that. Adopted files can
// be put there at once, so those statements refuse only other changes. The caller holds the table's commit lock for
// CommitAdoptedFilesEarly.
void CheckHasOnlyAdopted(Oid relid);
[[noreturn]] void RefuseAfterChanges(Oid relid);
bool HasAdoptedFiles(Oid relid);
// Whether there are any, and no rows have been removed since.
bool MayCommitAdoptedFilesEarly(Oid relid);
void CommitAdoptedFilesEarly(const TableLayout& layout);

// The engine writes rows while the backend goes on. This waits for the writes of `command` and later ones, so that a
// failure is reported by the statement that caused it.
void FinishWrites(CommandId command);

// Whether RETURNING shows the TIDs of the rows that `command` writes.
void NoteReturnsTids(CommandId command);
bool ReturnsTids(CommandId command);

// Whether `command` has NOWAIT, SKIP LOCKED or ON CONFLICT, and so must never lock all rows or keys.
void NoteLocksOnlySingleRows(CommandId command);
bool LocksOnlySingleRows(CommandId command);

// Has these new files deleted if the current (sub)transaction aborts. Throws Error after our pre-prepare callback.
void DiscardOnAbort(const std::vector<std::string>& paths);

// Has the table's version-hint.text name its newest version, once that has committed.
void HintAtCommit(Oid relid);

// Has them deleted however the transaction ends.
void DiscardAtEnd(const std::vector<std::string>& paths);

// Above READ COMMITTED, heap raises 40001 for a row that was changed since the snapshot. We know only whether any row
// of the table was, and raise it then. The caller holds the lock on all rows. With a write buffer it
// does nothing, since rows are checked one by one.
void CheckNoConcurrentRemoval(const TableLayout& layout, Snapshot snapshot);
// The same also with a write buffer, for the removals that went round it.
void CheckNoRemovalSince(const TableLayout& layout, Snapshot snapshot);

}  // namespace firn
