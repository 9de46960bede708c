#include "postgres/maintenance/lock_waits.h"

#include <algorithm>

#include "postgres/catalog/locks.h"
#include "postgres/catalog/records.h"
#include "postgres/pg/lock_instances.h"
#include "postgres/pg/own_transactions.h"

namespace firn {
namespace {

constexpr int kBriefMs = 5000;
constexpr int kMovingQueueMs = 60'000;
constexpr long kPollMs = 10;

int BriefMs() { return LockTimeout > 0 ? std::min(LockTimeout, kBriefMs) : kBriefMs; }

// Unlike waiting in a lock's queue, polling cannot make anyone the victim of a deadlock. A `limit_ms` of 0 is no limit.
bool Poll(int limit_ms, const auto& try_lock, const auto& gives_up) {
  const TimestampTz start = GetCurrentTimestamp();
  while (!try_lock()) {
    if (gives_up() || (limit_ms > 0 && TimestampDifferenceExceeds(start, GetCurrentTimestamp(), limit_ms)))
      return false;
    Sleep(kPollMs, WAIT_EVENT_VACUUM_DELAY);
  }
  return true;
}

// Whether `test` is true of anybody's lock on the table, held or awaited.
bool AnyLockOn(Oid relid, const auto& test) {
  return LockInstances().Any([&](const LockInstance& lock) { return IsOnOneOf({&relid, 1}, lock) && test(lock); });
}

// LockHasWaitersRelation cannot be asked about a weak lock, which may be in no shared table.
bool HasLockWaiters(Oid relid) {
  return RowsLockIsWanted(relid) ||
         AnyLockOn(relid, [](const LockInstance& lock) { return lock.waitLockMode != NoLock; });
}

bool UserKeepsVacuumOut(Oid relid) {
  return AnyLockOn(relid, [](const LockInstance& lock) {
    const bool conflicts =
        lock.waitLockMode >= ShareUpdateExclusiveLock || lock.holdMask >= LOCKBIT_ON(ShareUpdateExclusiveLock);
    return conflicts && (ProcessFlagsOf(lock.pid) & PROC_IS_AUTOVACUUM) == 0;
  });
}

}  // namespace

bool LockTableAfterAutovacuum(Oid relid) {
  return Poll(
      kBriefMs, [&] { return Pg(ConditionalLockRelationOid, relid, ShareUpdateExclusiveLock); },
      [&] { return UserKeepsVacuumOut(relid); });
}

bool LockRowsForMaintenance(Oid relid, bool all_rows, LockWaitLimit wait_limit) {
  const auto lock = [&](bool wait) {
    return all_rows ? LockRows(relid, /*exclusive=*/true, wait) : LockSomeRows(relid, wait);
  };
  const auto take_lock = [&] { return lock(/*wait=*/true); };
  if (lock(/*wait=*/false)) return true;
  if (wait_limit == LockWaitLimit::kEndless) return take_lock();
  if (wait_limit == LockWaitLimit::kBrief) return LockWithin(BriefMs(), take_lock);

  const auto removals = [&] { return FindPointer(relid, nullptr).value_or(MetadataPointer{}).removals; };
  // The worker serves no other table meanwhile, so it waits longer only if the queue is moving: that is, if an update
  // or delete committed during the first wait.
  const int64_t before = removals();
  if (!LockWithin(BriefMs(), take_lock)) {
    if (removals() == before) return false;
    if (!LockWithin(kMovingQueueMs, take_lock)) return false;
  }
  KeepWaitersFromCancelling();
  return true;
}

bool LockTableAfterRows(Oid relid) {
  return Poll(
      BriefMs(), [&] { return Pg(ConditionalLockRelationOid, relid, RowExclusiveLock); },
      [&] { return RowsLockIsWanted(relid); });
}

bool LockOutEarlyCommits(Oid relid, LockWaitLimit wait_limit) {
  return Poll(
      wait_limit == LockWaitLimit::kEndless ? LockTimeout : BriefMs(), [&] { return TryLockOutEarlyCommits(relid); },
      [&] { return wait_limit == LockWaitLimit::kNoWait || HasLockWaiters(relid); });
}

// With early commits locked out, whoever holds the commit lock is committing and will soon release it. So queueing is
// safe here. It is also needed: under a steady stream of commits, polling would never find the lock free.
bool LockForMaintenanceCommit(Oid relid, LockWaitLimit wait_limit) {
  return LockOutEarlyCommits(relid, wait_limit) && LockWithin(BriefMs(), [&] { LockForCommit(relid); });
}

}  // namespace firn
