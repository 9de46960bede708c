#pragma once

// The mover holds some locks for a long time. Whoever waits for them may be holding the application up, so goes first.

#include <functional>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// Thrown to undo a partition's move, and look at the parent afresh. The transaction must be aborted.
struct StartAgain {};

// Shorter than deadlock_timeout, so that none of the application's transactions is ever the victim of one.
int ShortWaitMilliseconds();

// Runs `work`, and throws StartAgain if that has to wait longer for a lock.
void WaitingAtMost(int milliseconds, const std::function<void()>& work);

// Lets through those who queued behind a wait that failed.
void PauseAfterWaitOf(int milliseconds);

// Locks the relations as VACUUM would, and runs `work`, which need not call back. If anybody comes to wait for one of
// them, that is cancelled and StartAgain thrown.
void UntilWanted(const std::vector<Oid>& relids, const std::function<void()>& work);

}  // namespace firn
