#pragma once

// The parts of plans and of run-time partition pruning that differ between PostgreSQL's major versions. These functions
// throw PostgresError, and do not long-jump.

#include <vector>

#include "postgres/pg/support.h"

namespace firn {

// Makes the planner forget which of the table's columns are NOT NULL.
void ForgetNotNullColumns(RelOptInfo* rel);

bool IsDescending(const PathKey* key);

// Whether it is the OLD or NEW entry that a view's stored query has before PostgreSQL 16. No plan reads these.
bool IsRulePlaceholder(const RangeTblEntry* entry);

// INTERSECT or EXCEPT, as a node with two inputs.
struct SetOperation {
  struct Key {
    AttrNumber column;
    Oid comparison;  // The order if the node's rows are sorted, or else equality.
    Oid collation;
    bool nulls_first;
  };
  std::vector<Plan*> inputs;
  std::vector<Key> keys;
  // Before PostgreSQL 18 the node also returns flagColIdx, which says from which input a row came. No node above reads
  // it.
  AttrNumber marker = InvalidAttrNumber;
};
// Nothing if the node has a shape that we do not know.
std::optional<SetOperation> ReadSetOperation(const SetOp* node);

// Has `append` prune its children at run time as `like`, an Append or MergeAppend, does. Returns whether it does.
bool PruneLike(Append* append, const Plan* like);

// Whether the executor might do initial pruning. It is cheap, and may be true even though nothing can be pruned.
bool MayPruneAtStart(const PlannedStmt* statement);

// The range table entries that the executor cannot prune when it starts.
Bitmapset* UnprunableRelations(const PlannedStmt* statement);

// The range table entries that are left after initial pruning, by the query's parameters and by stable functions.
// `statement` is a plan of `query`. For use before the executor starts.
Bitmapset* UnprunedRelations(PlannedStmt* statement, const QueryDesc* query, int executor_flags);

// Prepares a copy of a plan node for ExecInitNode in a query that is already running. From PostgreSQL 18 on, a copied
// Append would share its PartitionPruneState with the original, so its pruning is turned off.
void AllowLateStart(Plan* plan, EState* state);

// A SELECT that runs `plan`, a copy of a part of `statement`. One that `stands_alone` is a scan with no subquery.
PlannedStmt* ReaderOf(const PlannedStmt* statement, Plan* plan, bool stands_alone);

// Has the executor keep a table open to the end of the query, and returns it. Null if it has pruned it.
Relation KeepOpen(EState* state, Index range_table_index);

}  // namespace firn
