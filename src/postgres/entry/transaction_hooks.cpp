#include "postgres/entry/hooks.h"

#include "postgres/ddl/sync.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

void PreCommit() {
  if (HasUsedIcebergTables() || HasUnsyncedTables()) {
    Pg([] { PushActiveSnapshot(GetTransactionSnapshot()); });  // Catalog rows may be toasted.
    SyncChangedTables();
    CommitTables(DeferredTables(), SyncDeferredTables);
    Pg(PopActiveSnapshot);
  }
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
        return EndTransaction(/*committed=*/true);
      case XACT_EVENT_ABORT:
      case XACT_EVENT_PARALLEL_ABORT:
      case XACT_EVENT_PREPARE:  // All that it wrote was rolled back.
        ForgetChangedTables();
        return EndTransaction(/*committed=*/false);
      default:
        return;
    }
  });
}

void OnSubtransactionEvent(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId /*parent*/,
                           void* /*argument*/) {
  if (event == SUBXACT_EVENT_ABORT_SUB) Enter([&] { RollBackSubtransaction(subtransaction); });
}

}  // namespace

void InstallTransactionHooks() {
  RegisterXactCallback(OnTransactionEvent, nullptr);
  RegisterSubXactCallback(OnSubtransactionEvent, nullptr);
}

}  // namespace firn
