#include "postgres/pg/own_transactions.h"

#include <exception>

#include "postgres/pg/message_encoding.h"
#include "postgres/pg/support.h"

namespace firn {

void InSubtransaction(const std::function<void()>& work) {
  MemoryContext memory = CurrentMemoryContext;
  ResourceOwner owner = CurrentResourceOwner;
  const AtExit restore([&] {
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
  });
  Pg(BeginInternalSubTransaction, static_cast<const char*>(nullptr));
  try {
    work();
  } catch (...) {
    Pg(RollbackAndReleaseCurrentSubTransaction);
    throw;
  }
  Pg(ReleaseCurrentSubTransaction);
}

void InOwnTransaction(const std::function<void()>& work) {
  Pg([] {
    StartTransactionCommand();
    XactIsoLevel = XACT_READ_COMMITTED;
    XactReadOnly = false;
    PrepareMessageEncoding();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
  // Aborting the transaction would mark the VACUUM statement's portal as failed, so only a subtransaction is undone.
  std::exception_ptr failure;
  try {
    InSubtransaction(work);
  } catch (...) {
    failure = std::current_exception();
  }
  Pg([] {
    PopActiveSnapshot();
    CommitTransactionCommand();
  });
  if (failure) std::rethrow_exception(failure);
}

void AsTopLevelStatement(const std::function<void()>& run) {
  const OwnedContext memory;  // The statement keeps there what must outlast its transactions.
  const AtExit restore([outer = std::exchange(PortalContext, memory.get())] { PortalContext = outer; });
  Pg([] {
    StartTransactionCommand();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
  {
    const AtExit leave([] { MemoryContextSwitchTo(TopMemoryContext); });
    MemoryContextSwitchTo(memory.get());
    run();
  }
  Pg([] {
    if (ActiveSnapshotSet()) PopActiveSnapshot();
    CommitTransactionCommand();
  });
}

void InNextTransaction(const std::function<void()>& work) {
  Pg([] {
    SPI_commit();
    XactIsoLevel = XACT_READ_COMMITTED;
    PrepareMessageEncoding();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
  {
    const AtExit pop(PopActiveSnapshot);
    InSubtransaction(work);
  }
  Pg(SPI_commit);
}

bool LockWithin(int milliseconds, const std::function<void()>& take_locks) {
  const AtExit restore([setting = std::exchange(LockTimeout, milliseconds)] { LockTimeout = setting; });
  try {
    InSubtransaction(take_locks);
  } catch (...) {
    if (CaughtError().code != sqlstate::kLockNotAvailable) throw;
    return false;
  }
  return true;
}

void SetProcessFlag(uint8 flag, bool is_set) {
  LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
  MyProc->statusFlags = is_set ? MyProc->statusFlags | flag : MyProc->statusFlags & ~flag;
  ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags;
  LWLockRelease(ProcArrayLock);
}

uint8 ProcessFlagsOf(int pid) {
  LWLockAcquire(ProcArrayLock, LW_SHARED);
  const PGPROC* process = BackendPidGetProcWithLock(pid);
  const uint8 flags = process != nullptr ? process->statusFlags : 0;
  LWLockRelease(ProcArrayLock);
  return flags;
}

void KeepWaitersFromCancelling() {
  if ((MyProc->statusFlags & PROC_IS_AUTOVACUUM) != 0) SetProcessFlag(PROC_VACUUM_FOR_WRAPAROUND, true);
}

Error CaughtError() {
  try {
    throw;
  } catch (const PostgresError& error) {
    const auto text = [](const char* field) { return field != nullptr ? MessageToUtf8(field) : ""; };
    return {unpack_sql_state(error.data->sqlerrcode), text(error.data->message), text(error.data->detail),
            text(error.data->hint)};
  } catch (...) {
    return CurrentError();
  }
}

}  // namespace firn
