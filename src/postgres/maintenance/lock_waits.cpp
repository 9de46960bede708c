#include "postgres/maintenance/lock_waits.h"

#include "postgres/catalog/locks.h"
#include "postgres/catalog/records.h"
#include "postgres/pg/own_transactions.h"

namespace firn {
namespace {

constexpr int kBriefMs = 5000;
constexpr int kTurnMs = 60'000;
constexpr long kPollMs = 10;

int BriefMs() { return LockTimeout > 0 ? std::min(LockTimeout, kBriefMs) : kBriefMs; }

// Unlike waiting in a lock's queue, this cannot close a cycle. A limit of 0 is none.
bool Poll(int limit_ms, const auto& try_lock, const auto& gives_up) {
  const TimestampTz start = GetCurrentTimestamp();
  while (!try_lock()) {
    if (gives_up() || (limit_ms > 0 && TimestampDifferenceExceeds(start, GetCurrentTimestamp(), limit_ms)))
      return false;
    Sleep(kPollMs, WAIT_EVENT_VACUUM_DELAY);
  }
  return true;
}

bool IsInTheWay(Oid relid) {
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
  // A longer wait only for a queue that moves: other tables wait meanwhile.
  const int64_t before = removals();
  if (!LockWithin(BriefMs(), take_lock) && (removals() == before || !LockWithin(kTurnMs, take_lock))) return false;
  // PostgreSQL's mark of an autovacuum that must finish. It ends with the transaction.
  SetProcessFlag(PROC_VACUUM_FOR_WRAPAROUND, true);
  return true;
}

// If it gave up at once, two VACUUMs could hand the table to each other for ever.
bool LockTableAfterRows(Oid relid, LockWaitLimit wait_limit) {
  return Poll(
      BriefMs(), [&] { return Pg(ConditionalLockRelationOid, relid, ShareUpdateExclusiveLock); },
      [&] { return wait_limit == LockWaitLimit::kNone; });
}

bool LockOutEarlyCommits(Oid relid, LockWaitLimit wait_limit) {
  return Poll(
      wait_limit == LockWaitLimit::kEndless ? LockTimeout : BriefMs(), [&] { return TryLockOutEarlyCommits(relid); },
      [&] { return wait_limit == LockWaitLimit::kNone || IsInTheWay(relid); });
}

// Whoever has the commit lock then is committing, and a steady stream of those would starve anyone who did not queue.
bool LockForMaintenanceCommit(Oid relid, LockWaitLimit wait_limit) {
  return LockOutEarlyCommits(relid, wait_limit) && LockWithin(BriefMs(), [&] { LockForCommit(relid); });
}

}  // namespace firn
