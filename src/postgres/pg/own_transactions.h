#pragma once

// Maintenance works in many short transactions, also in the middle of a VACUUM statement.

#include <functional>

#include "postgres/pg/support.h"

namespace firn {

// Runs its argument in a transaction of its own, at READ COMMITTED, and undoes it if it throws.
using InTransaction = std::function<void(const std::function<void()>&)>;

// Runs `work` in a transaction of its own, at READ COMMITTED. No transaction is open before or after, even if it
// throws.
void InOwnTransaction(const std::function<void()>& work);

// The same for a procedure, after SPI_connect_ext(SPI_OPT_NONATOMIC). What the caller's transaction has done so far
// commits too, as with COMMIT in any procedure. It leaves a new transaction open, which has no snapshot yet.
void InNextTransaction(const std::function<void()>& work);

// For a statement such as VACUUM, which commits as it goes. No transaction is open before or after, unless it throws.
void AsTopLevelStatement(const std::function<void()>& run);

// Runs `work`, and undoes it if it throws.
void InSubtransaction(const std::function<void()>& work);

// Returns false, with none of the locks taken, if `take_locks` has to wait longer than that for one.
bool LockWithin(int milliseconds, const std::function<void()>& take_locks);

// Tells other backends how to treat this one: see PROC_IS_AUTOVACUUM and its neighbours.
void SetProcessFlag(uint8 flag, bool is_set);
// None for a process that has ended.
uint8 ProcessFlagsOf(int pid);

// PostgreSQL cancels a worker that passes for autovacuum when somebody waits for its locks. After this it does not,
// until the transaction ends.
void KeepWaitersFromCancelling();

// The exception being handled, whether it is ours or PostgreSQL's.
Error CaughtError();

}  // namespace firn
