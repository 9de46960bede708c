#pragma once

// The mover holds weak locks for as long as a vacuum or a copy takes. If DDL queues for one of them, the application's
// statements queue behind that DDL. And when the mover then asks for the swap's exclusive locks, it may close a cycle,
// in which PostgreSQL aborts whichever backend runs the deadlock detector first.
//
// So the mover gives way: it aborts its work when it finds such a waiter, and while it holds a table's lock it waits
// for others only briefly.

#include <functional>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// Thrown to give way. The catcher aborts the (sub)transaction, which releases its locks, and starts the move again.
//
// A subtransaction must not have written to PostgreSQL's catalogs by then, if its transaction goes on to write more.
// Logical decoding keeps the command ID of a catalog row that was rolled back, and gives it to a later row in the same
// slot of the page. It then sees two versions of that row at once, and the replication slot never gets past the commit.
struct StartAgain {};

// Gives way with no abort: releases the AccessShareLocks on relations that the current subtransaction has taken.
void ReleaseReadLocksOfSubtransaction();

// The longest wait for a lock while holding another. It is less than deadlock_timeout, so it ends before a backend that
// queues behind us runs the deadlock detector.
int ShortWaitMilliseconds();

// Runs `work` with this lock_timeout, and throws StartAgain if a wait for a lock times out.
void WaitingAtMost(int milliseconds, const std::function<void()>& work);

// After a wait for a lock timed out: sleeps for twice as long, so that the backends that queued behind it get through.
void PauseAfterWaitOf(int milliseconds);

// Calls `try_for` with ever longer waits, in milliseconds, until it gets its locks. It pauses after each failure, and
// then calls `meanwhile`. Returns false once `deadline` has passed.
bool TryLocksUntil(
    TimestampTz deadline, const std::function<bool(int)>& try_for, const std::function<void()>& meanwhile = [] {});
inline constexpr int kFirstWaitMilliseconds = 50;

// For work that cannot call MustGiveWay now and then, such as VACUUM. Takes ShareUpdateExclusiveLock on the relations,
// and runs `work`. If another backend starts to wait for one of them, cancels `work` and throws StartAgain.
void RunUntilLockIsWanted(const std::vector<Oid>& relids, const std::function<void()>& work);

// Whether a backend waits for one of our locks, and either holds others up meanwhile or holds a lock on one of
// `needed`, the tables that we have yet to lock.
bool MustGiveWay(const std::vector<Oid>& needed);

// A waiting backend runs the deadlock detector once, after deadlock_timeout, and is the victim of any cycle that it
// finds. Returns a timeout of 1 to `wanted` milliseconds that expires before any waiter's check, so that a cycle that
// we close does not abort an application's transaction.
int TimeoutBeforeNextDeadlockCheck(int wanted);

// PostgreSQL cancels an autovacuum for a backend that has waited deadlock_timeout, and the swap never waits that long.
// This cancels those on `tables` in the same way, and likewise spares one that prevents wraparound.
void CancelAutovacuumOf(const std::vector<Oid>& tables);

}  // namespace firn
