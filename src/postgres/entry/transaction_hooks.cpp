#include "postgres/entry/hooks.h"

#include "postgres/catalog/locks.h"
#include "postgres/ddl/sync.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/table/remote_table.h"
#include "postgres/tiering/moves.h"
#include "postgres/transaction/file_bounds.h"
#include "postgres/transaction/remote_commit.h"
#include "postgres/transaction/transaction.h"

extern "C" {
#include "catalog/partition.h"
#include "utils/timeout.h"
}

namespace firn {
namespace {

// PostgreSQL stops a statement's timer before it commits, since little is left to do then. We still have files to
// write, so a statement in autocommit gets its statement_timeout once more for that. As on heap, COMMIT has none.
void WithStatementTimeout(const auto& work) {
  if (StatementTimeout <= 0 || MyBackendType != B_BACKEND || IsTransactionBlock() ||
      get_timeout_active(STATEMENT_TIMEOUT)) {
    return work();
  }
  Pg(enable_timeout_after, STATEMENT_TIMEOUT, StatementTimeout);
  work();  // After an error, PostgreSQL stops every timer.
  Pg(disable_timeout, STATEMENT_TIMEOUT, /*keep_indicator=*/true);
  CheckForInterrupts();
}

bool IsArchive(Relation table) {
  const Oid relid = RelationGetRelid(table);
  return IsTiered(relid) || (table->rd_rel->relispartition &&
                             LastArchiveOf(Pg(get_partition_parent, relid, /*even_if_detached=*/true)) == relid);
}

void FollowMovedPointers() {
  for (const Oid relid : TakeMovedPointers()) {
    if (!IsIceberg(relid) || IsRemote(relid)) continue;
    // Without either lock, the subtransaction that made or moved the pointer was rolled back.
    const bool has_moved = HoldsCommitLock(relid);
    LOCKTAG tag;
    SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
    if (!has_moved && !LockHeldByMe(&tag, AccessExclusiveLock, /*orstronger=*/false)) continue;
    const OpenRelation table(relid, AccessShareLock);
    Pg([] { PushActiveSnapshot(GetTransactionSnapshot()); });
    HintAtCommit(relid);
    // Any other table would pay for its bounds in each commit, and gain little.
    if (has_moved && IsArchive(table.get())) StoreBounds(*DeriveLayout(table.get(), RelationGetDescr(table.get())));
    Pg(PopActiveSnapshot);
  }
}

void PreCommit() {
  if (HasUsedIcebergTables() || HasUnsyncedTables()) {
    Pg([] { PushActiveSnapshot(GetTransactionSnapshot()); });  // Catalog rows may be toasted.
    WithStatementTimeout([] {
      SyncChangedTables();
      CheckUncheckedRows(FirstCommandId);
      CommitTables(DeferredTables(), SyncDeferredTables);
    });
    Pg(PopActiveSnapshot);
  }
  FollowMovedPointers();
  FinishPreCommit();
}

// It cannot be undone, so it comes after all else that could fail the transaction.
void OnLastTransactionEvent(XactEvent event, void* /*argument*/) {
  if (event != XACT_EVENT_PRE_COMMIT || RemoteStates().empty()) return;
  Enter([] {
    Pg([] { PushActiveSnapshot(GetTransactionSnapshot()); });
    WithStatementTimeout(CommitRemoteTables);
    Pg(PopActiveSnapshot);
  });
}

void OnTransactionEvent(XactEvent event, void* /*argument*/) {
  Enter([&] {
    switch (event) {
      case XACT_EVENT_PRE_COMMIT:
        return PreCommit();
      case XACT_EVENT_PRE_PREPARE:
        return FinishPrePrepare(HasUnsyncedTables());
      case XACT_EVENT_COMMIT:
      case XACT_EVENT_PARALLEL_COMMIT:
        ForgetChangedTables();
        ForgetUncheckedRows(TopSubTransactionId);
        return EndTransaction(/*committed=*/true);
      case XACT_EVENT_ABORT:
      case XACT_EVENT_PARALLEL_ABORT:
      case XACT_EVENT_PREPARE:  // All that it wrote was rolled back.
        ForgetChangedTables();
        TakeMovedPointers();
        ForgetUncheckedRows(TopSubTransactionId);
        return EndTransaction(/*committed=*/false);
      default:
        return;
    }
  });
}

void OnSubtransactionEvent(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId /*parent*/,
                           void* /*argument*/) {
  if (event != SUBXACT_EVENT_ABORT_SUB) return;
  Enter([&] {
    RollBackSubtransaction(subtransaction);
    ForgetUncheckedRows(subtransaction);
  });
}

}  // namespace

void InstallRemoteCommitHook() { RegisterXactCallback(OnLastTransactionEvent, nullptr); }

void InstallTransactionHooks() {
  RegisterXactCallback(OnTransactionEvent, nullptr);
  RegisterSubXactCallback(OnSubtransactionEvent, nullptr);
}

}  // namespace firn
