#include "postgres/executor/row_locks.h"

#include <map>

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/records.h"
#include "postgres/pg/support.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

struct RowsLockRequest {
  bool exclusive = false;
  LockWaitPolicy wait_policy = LockWaitError;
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
    wanted = {wanted.exclusive || exclusive, MoreWillingToWait(wanted.wait_policy, wait_policy)};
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

bool HasNewerVersion(Oid relid, Snapshot snapshot) {
  const auto seen = FindPointer(relid, snapshot);
  const auto newest = FindPointer(relid, nullptr);
  return newest && (!seen || seen->metadata_location != newest->metadata_location);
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
  const std::map<Oid, RowsLockRequest> tables = TablesToLock(query);
  if (tables.empty()) return;
  // The executor checks privileges only later. A role that may not run the statement must not block others by its lock.
  CheckPermissions(query->plannedstmt);
  for (const auto& [relid, wanted] : tables) {
    if (LockRows(relid, wanted.exclusive, wanted.wait_policy == LockWaitBlock) || wanted.wait_policy == LockWaitSkip)
      continue;
    throw Error(sqlstate::kLockNotAvailable, "could not obtain lock on row in relation " + Quoted(NameOf(relid)),
                "The rows of an Iceberg table are locked together.", "Retry, or leave out NOWAIT.");
  }
  if (IsolationUsesXactSnapshot()) return;
  if (std::ranges::any_of(tables, [&](const auto& table) { return HasNewerVersion(table.first, query->snapshot); })) {
    Pg(RenewSnapshot, query);
  }
}

}  // namespace firn
