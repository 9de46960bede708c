#include "postgres/maintenance/step.h"

#include <exception>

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
    PushActiveSnapshot(GetTransactionSnapshot());
  });
  // An abort would fail the statement's portal.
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

Error CaughtError() {
  try {
    throw;
  } catch (const PostgresError& error) {
    return {unpack_sql_state(error.data->sqlerrcode), error.data->message};
  } catch (...) {
    return CurrentError();
  }
}

bool LockWithin(int milliseconds, const std::function<void()>& take_lock) {
  const int patience = LockTimeout;
  if (patience == 0 || patience > milliseconds) LockTimeout = milliseconds;
  const AtExit restore([&] { LockTimeout = patience; });
  try {
    InSubtransaction(take_lock);
  } catch (...) {
    if (CaughtError().code != sqlstate::kLockNotAvailable) throw;
    return false;
  }
  return true;
}

}  // namespace firn
