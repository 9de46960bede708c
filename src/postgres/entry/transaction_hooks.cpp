#include "postgres/entry/hooks.h"

#include "postgres/catalog/locks.h"
#include "postgres/ddl/sync.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/tiering/moves.h"
#include "postgres/transaction/file_bounds.h"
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

// Any other table would pay for this in each commit, and gain little.
void StoreBoundsOfArchives() {
  for (const Oid relid : TakeMovedPointers()) {
    // Without the lock, the subtransaction that moved the pointer was rolled back.
    if (!HoldsCommitLock(relid) || !IsIceberg(relid)) continue;
    const OpenRelation table(relid, AccessShareLock);
    const bool is_archive = table->rd_rel->relispartition &&
                            LastArchiveOf(Pg(get_partition_parent, relid, /*even_if_detached=*/true)) == relid;
    if (!is_archive && !IsTiered(relid)) continue;
    Pg([] { PushActiveSnapshot(GetTransactionSnapshot()); });

    StoreBounds(*DeriveLayout(table.get(), RelationGetDescr(table.get())));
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
  StoreBoundsOfArchives();
  FinishPreCommit();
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

void InstallTransactionHooks() {
  RegisterXactCallback(OnTransactionEvent, nullptr);
  RegisterSubXactCallback(OnSubtransactionEvent, nullptr);
}

}  // namespace firn
