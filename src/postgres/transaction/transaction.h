#pragma once

// The current transaction's state in all Iceberg tables. docs/storage.md describes the whole.

#include <functional>
#include <set>
#include <string>
#include <vector>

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

// Lives until the transaction ends.
PendingTable& PendingFor(const TableLayout& layout);

// PostgreSQL calls pre-commit and pre-prepare callbacks in the reverse order of their registration, so another
// extension's may run statements after ours has had its only chance to store the transaction's changes.
bool IsPastPreCommit();

// These throw Error past that point, or if firn.branch names a branch that the table lacks.
void CheckMayChangeRows(const TableLayout& layout);
PendingTable& PendingForWrite(const TableLayout& layout);

// Only the latter check.
void CheckBranchExists(const TableLayout& layout);

// The table as `snapshot` sees it. With `numbered`, its rows get the numbers that TIDs stand for.
protocol::TableView ViewOf(Relation relation, const TableLayout& layout, Snapshot snapshot, bool numbered);

// The same for a branch other than the connection's, or for main if `branch` is empty. Its rows get no numbers.
protocol::TableView ViewOfBranch(Relation relation, const TableLayout& layout, Snapshot snapshot,
                                 const std::string& branch);

// A branch or tag that may have rows in the table's newest state with this transaction's changes, as it is called in a
// message. It looks at main only if `with_main` is set.
std::optional<std::string> FindRefWithRows(const TableLayout& layout, bool with_main);

uint64_t InsertedRowCount(const TableLayout& layout);

// Whether any table has changes that other processes cannot see.
bool HasPendingChanges();
bool HasPendingChanges(Oid relid, bool removals_only);

// Completes the writes of `command` and later ones, so that their errors belong to their statement.
void FinishWrites(CommandId command);

// Whether RETURNING shows the TIDs of the rows that `command` writes.
void NoteReturnsTids(CommandId command);
bool ReturnsTids(CommandId command);

// Files that only this (sub)transaction's pointer moves refer to. Throws Error past our pre-prepare callback.
void DiscardOnAbort(const std::vector<std::string>& paths);

// Above READ COMMITTED, throws 40001 if rows were removed since `snapshot`. The caller has locked the rows.
void CheckNoConcurrentRemoval(const TableLayout& layout, Snapshot snapshot);

}  // namespace firn
