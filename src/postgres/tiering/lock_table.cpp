#include "postgres/tiering/lock_table.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <span>

#include "postgres/pg/support.h"

namespace firn {
namespace {

// What one process has of one lock, or wants.
using Claim = LockInstanceData;

// LockHasWaiters cannot be asked about the weak locks, which stay out of the shared table.
class Claims {
 public:
  Claims() {
    const InContext scope(memory_.get());
    const LockData* status = Pg(GetLockStatusData);
    all_ = {status->locks, static_cast<size_t>(status->nelements)};
  }

  std::span<const Claim> all() const { return all_; }
  bool Any(const auto& test) const { return std::ranges::any_of(all_, test); }

 private:
  OwnedContext memory_;
  std::span<const Claim> all_;
};

bool IsOnTable(const Claim& claim) { return claim.locktag.locktag_type == LOCKTAG_RELATION; }

bool IsOnOneOf(const std::vector<Oid>& tables, const Claim& claim) {
  return IsOnTable(claim) && claim.locktag.locktag_field1 == MyDatabaseId &&
         std::ranges::count(tables, claim.locktag.locktag_field2) > 0;
}

bool Blocks(const Claim& holder, const Claim& waiter) {
  return waiter.waitLockMode != NoLock && holder.pid != waiter.pid &&
         std::memcmp(&holder.locktag, &waiter.locktag, sizeof(LOCKTAG)) == 0 &&
         (GetLockTagsMethodTable(&holder.locktag)->conflictTab[waiter.waitLockMode] & holder.holdMask) != 0;
}

bool KeepsWritersOut(const Claim& claim) {
  return IsOnTable(claim) && (claim.waitLockMode >= ShareLock || claim.holdMask >= LOCKBIT_ON(ShareLock));
}

bool IsAutovacuumThatYields(int pid) {
  LWLockAcquire(ProcArrayLock, LW_SHARED);
  const PGPROC* process = BackendPidGetProcWithLock(pid);
  const int flags = process != nullptr ? process->statusFlags : 0;
  LWLockRelease(ProcArrayLock);
  return (flags & (PROC_IS_AUTOVACUUM | PROC_VACUUM_FOR_WRAPAROUND)) == PROC_IS_AUTOVACUUM;
}

}  // namespace

bool IsInTheWay(const std::vector<Oid>& needed) {
  const Claims claims;
  const auto matters = [&](const Claim& claim) {
    return KeepsWritersOut(claim) || (claim.holdMask != 0 && IsOnOneOf(needed, claim)) ||
           claims.Any([&](const Claim& next) { return Blocks(claim, next); });
  };
  return claims.Any([&](const Claim& waiter) {
    return waiter.waitLockMode != NoLock &&
           claims.Any([&](const Claim& ours) { return ours.pid == MyProcPid && Blocks(ours, waiter); }) &&
           claims.Any([&](const Claim& theirs) { return theirs.pid == waiter.pid && matters(theirs); });
  });
}

int TimeoutBeforeNextDeadlockCheck(int wanted) {
  const int margin = DeadlockTimeout / 4;  // On a busy machine, timers fire late.
  const Claims claims;
  const TimestampTz now = GetCurrentTimestamp();
  int64_t wait = wanted;
  for (const Claim& claim : claims.all()) {
    if (claim.waitLockMode == NoLock || claim.waitStart == 0) continue;
    const int64_t until_look = (claim.waitStart - now) / 1000 + DeadlockTimeout;
    if (until_look > -margin) wait = std::min(wait, until_look - margin);
  }
  return static_cast<int>(std::max<int64_t>(wait, 1));
}

void CancelAutovacuumOf(const std::vector<Oid>& tables) {
  const Claims claims;
  for (const Claim& claim : claims.all()) {
    if (claim.pid != MyProcPid && claim.holdMask >= LOCKBIT_ON(ShareUpdateExclusiveLock) && IsOnOneOf(tables, claim) &&
        IsAutovacuumThatYields(claim.pid))
      kill(claim.pid, SIGINT);
  }
}

}  // namespace firn
