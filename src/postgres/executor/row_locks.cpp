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

struct Wanted {
  bool exclusive = false;
  LockWaitPolicy wait_policy = LockWaitError;
};

// In the order of their OIDs, so that two statements cannot deadlock.
std::map<Oid, Wanted> TablesToLock(const QueryDesc* query) {
  const PlannedStmt* statement = query->plannedstmt;
  std::optional<Bitmapset*> unpruned;
  std::map<Oid, Wanted> tables;
  const auto add = [&](Index index, bool exclusive, LockWaitPolicy wait_policy) {
    const Oid relid = rt_fetch(index, statement->rtable)->relid;
    if (!IsIceberg(relid)) return;
    // Or changes to hot partitions would wait for each other, over an archive that they never read.
    if (!unpruned) unpruned = UnprunedRelations(query->plannedstmt, query, 0);
    if (!Pg(bms_is_member, static_cast<int>(index), *unpruned)) return;
    Wanted& wanted = tables[relid];
    wanted = {wanted.exclusive || exclusive, std::min(wanted.wait_policy, wait_policy)};
  };
  for (const ModifyTable* node : WritingNodes(statement)) {
    for (int i = 0; node->operation != CMD_INSERT && i < list_length(node->resultRelations); ++i) {
      add(list_nth_int(node->resultRelations, i), true, LockWaitBlock);
    }
  }
  for (const PlanRowMark* mark : Each<PlanRowMark>(statement->rowMarks)) {
    if (!mark->isParent && RowMarkRequiresRowShareLock(mark->markType)) {
      add(mark->rti, mark->markType <= ROW_MARK_NOKEYEXCLUSIVE, mark->waitPolicy);
    }
  }
  return tables;
}

bool HasMoved(Oid relid, Snapshot snapshot) {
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

std::vector<const ModifyTable*> WritingNodes(const PlannedStmt* statement) {
  std::vector<const ModifyTable*> nodes;
  if (const auto* node = FIRN_AS(ModifyTable, statement->planTree)) nodes.push_back(node);
  for (const Plan* plan : Each<Plan>(statement->subplans)) {
    if (const auto* node = FIRN_AS(ModifyTable, plan)) nodes.push_back(node);
  }
  return nodes;
}

void LockRowsOf(QueryDesc* query) {
  if (XactReadOnly) return;  // The executor is about to refuse the statement.
  const std::map<Oid, Wanted> tables = TablesToLock(query);
  if (tables.empty()) return;
  // Nobody gets to hold others up with a statement that they may not run.
  CheckPermissions(query->plannedstmt);
  for (const auto& [relid, wanted] : tables) {
    if (LockRows(relid, wanted.exclusive, wanted.wait_policy == LockWaitBlock) || wanted.wait_policy == LockWaitSkip)
      continue;
    throw Error(sqlstate::kLockNotAvailable, "could not obtain lock on row in relation " + Quoted(NameOf(relid)),
                "The rows of an Iceberg table are locked together.", "Retry, or leave out NOWAIT.");
  }
  if (IsolationUsesXactSnapshot()) return;
  if (std::ranges::any_of(tables, [&](const auto& table) { return HasMoved(table.first, query->snapshot); })) {
    Pg(RenewSnapshot, query);
  }
}

}  // namespace firn
