#include "postgres/maintenance/lock_waits.h"

#include "postgres/catalog/locks.h"
#include "postgres/catalog/records.h"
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

bool HasLockWaiters(Oid relid) {
  const OpenRelation table(relid, NoLock);
  return RowsLockIsWanted(relid) || Pg(LockHasWaitersRelation, table.get(), ShareUpdateExclusiveLock);
}

}  // namespace

bool LockRowsForMaintenance(Oid relid, LockWaitLimit wait_limit) {
  if (wait_limit == LockWaitLimit::kBrief)
    return LockWithin(BriefMs(), [&] { LockRows(relid, /*exclusive=*/true, /*wait=*/true); });
  return LockRows(relid, /*exclusive=*/true, /*wait=*/wait_limit == LockWaitLimit::kEndless);
}

bool QueueForRowsLock(Oid relid) {
  const auto removals = [&] { return FindPointer(relid, nullptr).value_or(MetadataPointer{}).removals; };
  const auto take_lock = [&] { LockRows(relid, /*exclusive=*/true, /*wait=*/true); };
  // The worker serves no other table meanwhile, so it waits longer only if the queue is moving: that is, if an update
  // or delete committed during the first wait.
  const int64_t before = removals();
  if (!LockWithin(BriefMs(), take_lock)) {
    if (removals() == before) return false;
    if (!LockWithin(kMovingQueueMs, take_lock)) return false;
  }
  // PostgreSQL does not cancel an autovacuum that has this flag. It clears the flag when the transaction ends.
  SetProcessFlag(PROC_VACUUM_FOR_WRAPAROUND, true);
  return true;
}

// Another VACUUM may hold the table's lock while it plans. If this gave up at once, two VACUUMs could keep making each
// other plan again, for ever.
bool LockTableAfterRows(Oid relid, LockWaitLimit wait_limit) {
  return Poll(
      BriefMs(), [&] { return Pg(ConditionalLockRelationOid, relid, ShareUpdateExclusiveLock); },
      [&] { return wait_limit == LockWaitLimit::kNoWait; });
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
