#pragma once

// What plans say in different ways. These functions throw.

#include <vector>

#include "postgres/pg/support.h"

namespace firn {

// Makes the planner forget which of the table's columns are NOT NULL.
void ForgetNotNullColumns(RelOptInfo* rel);

// Whether the entry is one that a view's stored query has for the view itself, and that no plan reads.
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
  // Before 18 the node also returns a column that marks the inputs' rows, and that nothing above it reads.
  AttrNumber marker = InvalidAttrNumber;
};
// Nothing if the node has a shape that we do not know.
std::optional<SetOperation> ReadSetOperation(const SetOp* node);

// Has `append` prune its children at run time as `like`, an Append or MergeAppend, does. Returns whether it does.
bool PruneLike(Append* append, const Plan* like);

// Quick, and true in doubt.
bool MayPruneAtStart(const PlannedStmt* statement);

// The range table entries that the executor cannot prune when it starts.
Bitmapset* UnprunableRelations(const PlannedStmt* statement);

// Those that are left once it has pruned partitions by the query's parameters and by stable functions. `statement` is
// a plan of the query. For use before the executor starts.
Bitmapset* UnprunedRelations(PlannedStmt* statement, const QueryDesc* query, int executor_flags);

// Lets a copy of a plan node start after the executor has. From 18 on it would share its state of pruning with the
// original, so it prunes nothing.
void AllowLateStart(Plan* plan, EState* state);

// Has the executor keep a table open to the end of the query, unless it has pruned it.
void KeepOpen(EState* state, Index range_table_index);

}  // namespace firn
