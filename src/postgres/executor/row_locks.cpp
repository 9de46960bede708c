#include "postgres/executor/row_locks.h"

#include <map>

#include "common/text.h"
#include "postgres/buffer/buffer_reads.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/records.h"
#include "postgres/executor/row_probe.h"
#include "postgres/keys/foreign_keys.h"
#include "postgres/pg/support.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/remote_table.h"
#include "postgres/transaction/transaction.h"

extern "C" {
#include "access/parallel.h"
#include "tcop/pquery.h"
}

namespace firn {
namespace {

struct RowsLockRequest {
  bool exclusive = false;
  LockWaitPolicy wait_policy = LockWaitError;
  std::vector<Index> uses;  // In the range table.
};

// One lock serves all of a statement's uses of a table, so it waits if any of them would. SKIP LOCKED comes next.
LockWaitPolicy MoreWillingToWait(LockWaitPolicy a, LockWaitPolicy b) {
  if (a == LockWaitBlock || b == LockWaitBlock) return LockWaitBlock;
  if (a == LockWaitSkip || b == LockWaitSkip) return LockWaitSkip;
  return LockWaitError;
}

// In the order of their OIDs, so that two statements cannot deadlock.
std::map<Oid, RowsLockRequest> TablesToLock(const QueryDesc* query) {
  const PlannedStmt* statement = query->plannedstmt;
  std::optional<Bitmapset*> unpruned;
  std::map<Oid, RowsLockRequest> tables;
  const auto add = [&](Index index, bool exclusive, LockWaitPolicy wait_policy) {
    const Oid relid = rt_fetch(index, statement->rtable)->relid;
    if (!IsIceberg(relid)) return;
    // Skip partitions that initial pruning removes. Otherwise updates of heap partitions would wait for each other, for
    // the lock of an Iceberg partition that they never read.
    if (!unpruned) unpruned = UnprunedRelations(query->plannedstmt, query, 0);
    if (!Pg(bms_is_member, static_cast<int>(index), *unpruned)) return;
    RowsLockRequest& wanted = tables[relid];
    wanted.exclusive |= exclusive;
    wanted.wait_policy = MoreWillingToWait(wanted.wait_policy, wait_policy);
    wanted.uses.push_back(index);
  };
  for (const ModifyTable* node : ModifyTableNodes(statement)) {
    if (node->operation == CMD_INSERT) continue;
    for (int i = 0; i < list_length(node->resultRelations); ++i) {
      add(list_nth_int(node->resultRelations, i), /*exclusive=*/true, LockWaitBlock);
    }
  }
  for (const PlanRowMark* mark : Each<PlanRowMark>(statement->rowMarks)) {
    if (!mark->isParent && RowMarkRequiresRowShareLock(mark->markType)) {
      const bool exclusive = mark->markType == ROW_MARK_EXCLUSIVE || mark->markType == ROW_MARK_NOKEYEXCLUSIVE;
      add(mark->rti, exclusive, mark->waitPolicy);
    }
  }
  return tables;
}

bool LocksSingleRows(Oid relid) { return UsesBuffer(*LayoutForRows(OpenRelation(relid, AccessShareLock).get())); }

// With a write buffer, only a change that went round it needs a new snapshot. Rows are followed through any other.
bool NeedsNewSnapshot(Oid relid, Snapshot snapshot) {
  ExpireRemoteState(relid);
  const auto seen = FindPointer(relid, snapshot);
  const auto newest = seen ? NewestPointer(relid) : FindPointer(relid, nullptr);
  if (!newest || !seen) return newest.has_value();
  const bool has_new_removals = seen->removals != newest->removals;
  const bool has_new_version = seen->metadata_location != newest->metadata_location;
  return (has_new_removals || has_new_version) && (LocksSingleRows(relid) ? has_new_removals : has_new_version);
}

bool IsChild(const PlannedStmt* statement, Index index) {
  return std::ranges::any_of(Each<AppendRelInfo>(statement->appendRelations),
                             [&](const AppendRelInfo* link) { return link->child_relid == index; });
}

// Returns false if the statement has turned out to need no lock on the table.
bool LockIfNeeded(const QueryDesc* query, Oid relid, const RowsLockRequest& wanted) {
  const OpenRelation table(relid, AccessShareLock);
  const SharedLayout layout = LayoutForRows(table.get());
  CheckBranchHasNoForeignKey(table.get(), *layout);
  const bool locks_single_rows = UsesBuffer(*layout);
  const auto lock = [&](bool wait) {
    return locks_single_rows ? LockSomeRows(relid, wait) : LockRows(relid, wanted.exclusive, wait);
  };
  // Where it is free and keeps no small statement out, taking the lock is cheaper than looking.
  if ((locks_single_rows || HoldsRowsLock(relid, wanted.exclusive)) && lock(/*wait=*/false)) return true;
  const auto may_find_rows = [&](Index use) { return !IsChild(query->plannedstmt, use) || MayFindRows(query, use); };
  if (std::ranges::none_of(wanted.uses, may_find_rows)) return false;
  if (lock(wanted.wait_policy == LockWaitBlock) || wanted.wait_policy == LockWaitSkip) return true;
  throw Error(sqlstate::kLockNotAvailable, "could not obtain lock on row in relation " + Quoted(NameOf(relid)),
              locks_single_rows ? "A large statement has locked all of its rows."
                                : "The rows of an Iceberg table with no write buffer are locked together.",
              "Retry, or leave out NOWAIT.");
}

// Returns whether it gave the query a new snapshot.
bool RenewIfChanged(QueryDesc* query, const std::vector<Oid>& tables) {
  const auto has_changed = [&](Oid relid) { return NeedsNewSnapshot(relid, query->snapshot); };
  if (IsolationUsesXactSnapshot() || std::ranges::none_of(tables, has_changed)) return false;
  Pg(RenewSnapshot, query);
  return true;
}

}  // namespace

void RenewSnapshot(QueryDesc* query) {
  Snapshot old = query->snapshot;
  if (ActiveSnapshotSet() && GetActiveSnapshot() == old) {
    PopActiveSnapshot();
    PushCopiedSnapshot(GetTransactionSnapshot());
    query->snapshot = RegisterSnapshot(GetActiveSnapshot());
  } else {
    query->snapshot = RegisterSnapshot(GetTransactionSnapshot());
  }
  query->snapshot->curcid = old->curcid;
  UnregisterSnapshot(old);
}

bool TookSnapshotBeforeLocks(const QueryDesc* query) {
  const CommandDest destination = query->dest != nullptr ? query->dest->mydest : DestNone;
  return destination == DestCopyOut || destination == DestTransientRel ||
         (ActivePortal != nullptr && !ActivePortal->visible && ActivePortal->name[0] != 0 &&
          ActivePortal->sourceText == query->sourceText);
}

void RenewSnapshotAfterReset(QueryDesc* query) {
  if (IsolationUsesXactSnapshot() || IsParallelWorker() || !TookSnapshotBeforeLocks(query) ||
      query->snapshot == nullptr || !IsMVCCSnapshot(query->snapshot))
    return;
  const auto was_reset = [&](const RangeTblEntry* table) {
    return table->relkind == RELKIND_RELATION && IsIceberg(table->relid) &&
           WasResetSince(table->relid, query->snapshot);
  };
  if (std::ranges::any_of(Each<RangeTblEntry>(query->plannedstmt->rtable), was_reset)) Pg(RenewSnapshot, query);
}

std::vector<const ModifyTable*> ModifyTableNodes(const PlannedStmt* statement) {
  std::vector<const ModifyTable*> nodes;
  if (const auto* node = FIRN_AS(ModifyTable, statement->planTree)) nodes.push_back(node);
  for (const Plan* plan : Each<Plan>(statement->subplans)) {
    if (const auto* node = FIRN_AS(ModifyTable, plan)) nodes.push_back(node);
  }
  return nodes;
}

void LockRowsOf(QueryDesc* query) {
  if (XactReadOnly) return;  // The executor is about to refuse the statement.
  std::map<Oid, RowsLockRequest> tables = TablesToLock(query);
  if (tables.empty()) return;
  // The executor checks privileges only later. A role that may not run the statement must not block others by its lock.
  CheckPermissions(query->plannedstmt);
  // A new snapshot may show rows in the tables that had none, so those are looked at again.
  std::vector<Oid> locked;
  do {
    ForgetProbes();
    locked.clear();
    for (const auto& [relid, wanted] : tables) {
      if (LockIfNeeded(query, relid, wanted)) locked.push_back(relid);
    }
    for (const Oid relid : locked) tables.erase(relid);
  } while (RenewIfChanged(query, locked));
}

bool HasLockThatDoesNotWait(const PlannedStmt* statement) {
  return std::ranges::any_of(Each<PlanRowMark>(statement->rowMarks), [](const PlanRowMark* mark) {
    return RowMarkRequiresRowShareLock(mark->markType) && mark->waitPolicy != LockWaitBlock;
  });
}

}  // namespace firn
