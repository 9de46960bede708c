#include "postgres/tiering/giving_way.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <span>

#include "postgres/pg/lock_instances.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/support.h"

extern "C" {
#include "utils/timeout.h"
}

namespace firn {
namespace {

constexpr int kLongestWaitMilliseconds = 500;
// The timer's signal cuts VACUUM's sleep short, so it comes no more often than the longest vacuum_cost_delay.
constexpr int kTimerMilliseconds = 100;

// Looks at the locks from a timer, and cancels the statement when one has a waiter.
class LockWatch {
 public:
  explicit LockWatch(std::span<const LOCK* const> locks) {
    static const TimeoutId registered = Pg(RegisterTimeout, USER_TIMEOUT, CancelIfWanted);
    timer_ = registered;
    locks_ = locks;
    has_cancelled_ = 0;
    Pg(enable_timeout_every, timer_, GetCurrentTimestamp(), kTimerMilliseconds);
  }
  LockWatch(const LockWatch&) = delete;
  LockWatch& operator=(const LockWatch&) = delete;
  ~LockWatch() { disable_timeout(timer_, false); }

  static bool has_cancelled() { return has_cancelled_ != 0; }

 private:
  // Runs in a signal handler, so it reads waitMask without the lock manager's LWLock. A stale value only delays the
  // cancel by one tick, or causes a needless retry.
  static void CancelIfWanted() {
    if (QueryCancelPending != 0 || has_cancelled()) return;
    if (std::ranges::none_of(locks_, [](const LOCK* lock) { return lock->waitMask != 0; })) return;
    has_cancelled_ = 1;
    QueryCancelPending = 1;
    InterruptPending = 1;
  }

  static inline std::span<const LOCK* const> locks_;
  static inline volatile std::sig_atomic_t has_cancelled_ = 0;
  TimeoutId timer_;
};

LOCALLOCK* Acquire(const LOCKTAG& tag, LOCKMODE mode) {
  LOCALLOCK* held = nullptr;
  Pg([&] { LockAcquireExtended(&tag, mode, false, false, true, &held, false); });
  return held;
}

// Takes ShareUpdateExclusiveLock, and returns its entry in the shared lock table. A weaker lock might take the fast
// path, and have no entry.
const LOCK* SharedEntryOf(Oid relid) {
  LOCKTAG tag;
  SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
  return Acquire(tag, ShareUpdateExclusiveLock)->lock;
}

bool Blocks(const LockInstance& holder, const LockInstance& waiter) {
  return waiter.waitLockMode != NoLock && holder.pid != waiter.pid &&
         std::memcmp(&holder.locktag, &waiter.locktag, sizeof(LOCKTAG)) == 0 &&
         (GetLockTagsMethodTable(&holder.locktag)->conflictTab[waiter.waitLockMode] & holder.holdMask) != 0;
}

// Whether it holds or waits for a table lock in ShareLock mode or above, all of which conflict with RowExclusiveLock.
bool KeepsWritersOut(const LockInstance& lock) {
  return IsOnTable(lock) && (lock.waitLockMode >= ShareLock || lock.holdMask >= LOCKBIT_ON(ShareLock));
}

bool IsAutovacuumThatYields(int pid) {
  return (ProcessFlagsOf(pid) & (PROC_IS_AUTOVACUUM | PROC_VACUUM_FOR_WRAPAROUND)) == PROC_IS_AUTOVACUUM;
}

}  // namespace

void ReleaseReadLocksOfSubtransaction() {
  const LockInstances locks;
  for (const LockInstance& lock : locks.all()) {
    if (lock.pid != MyProcPid || !IsOnTable(lock) || (lock.holdMask & LOCKBIT_ON(AccessShareLock)) == 0) continue;
    LOCALLOCK* held = Acquire(lock.locktag, AccessShareLock);  // The only way to the backend's own entry.
    Pg(LockReleaseCurrentOwner, &held, 1);
  }
}

int ShortWaitMilliseconds() { return std::clamp(DeadlockTimeout / 2, 1, kLongestWaitMilliseconds); }

void WaitingAtMost(int milliseconds, const std::function<void()>& work) {
  const AtExit restore([setting = std::exchange(LockTimeout, milliseconds)] { LockTimeout = setting; });
  try {
    work();
  } catch (const PostgresError& error) {
    if (error.data->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE) throw;
    throw StartAgain{};
  }
}

bool TryLocksUntil(TimestampTz deadline, const std::function<bool(int)>& try_for,
                   const std::function<void()>& meanwhile) {
  const int longest = ShortWaitMilliseconds();
  for (int wait = std::min(kFirstWaitMilliseconds, longest); !try_for(wait); wait = std::min(wait * 3 / 2, longest)) {
    if (GetCurrentTimestamp() > deadline) return false;
    PauseAfterWaitOf(wait);
    meanwhile();
  }
  return true;
}

// The wait for the lock has left the latch set, so Sleep would return at once.
void PauseAfterWaitOf(int milliseconds) {
  Pg(WaitLatch, MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 2L * milliseconds,
     Pg(WaitEventInfo, WaitEvent::kArchiveDelay));
  CheckForInterrupts();
}

void RunUntilLockIsWanted(const std::vector<Oid>& relids, const std::function<void()>& work) {
  std::vector<const LOCK*> locks;
  std::ranges::transform(relids, std::back_inserter(locks), SharedEntryOf);
  const bool had_time_limit = get_timeout_active(STATEMENT_TIMEOUT);
  try {
    {
      const LockWatch watch(locks);
      work();
    }
    CheckForInterrupts();  // The timer may have fired after the last such check in `work`.
  } catch (const PostgresError& error) {
    // statement_timeout raises the same error as our timer, and must not be taken for it.
    const bool has_timed_out = had_time_limit && !get_timeout_active(STATEMENT_TIMEOUT);
    if (error.data->sqlerrcode != ERRCODE_QUERY_CANCELED || !LockWatch::has_cancelled() || has_timed_out) throw;
    throw StartAgain{};
  }
}

bool MustGiveWay(const std::vector<Oid>& needed) {
  const LockInstances locks;
  const auto matters = [&](const LockInstance& lock) {
    return KeepsWritersOut(lock) || (lock.holdMask != 0 && IsOnOneOf(needed, lock)) ||
           locks.Any([&](const LockInstance& next) { return Blocks(lock, next); });
  };
  return locks.Any([&](const LockInstance& waiter) {
    return waiter.waitLockMode != NoLock &&
           locks.Any([&](const LockInstance& ours) { return ours.pid == MyProcPid && Blocks(ours, waiter); }) &&
           locks.Any([&](const LockInstance& theirs) { return theirs.pid == waiter.pid && matters(theirs); });
  });
}

int TimeoutBeforeNextDeadlockCheck(int wanted) {
  const int margin = DeadlockTimeout / 4;  // On a busy machine, timers fire late.
  const LockInstances locks;
  const TimestampTz now = GetCurrentTimestamp();
  int64_t wait = wanted;
  for (const LockInstance& lock : locks.all()) {
    if (lock.waitLockMode == NoLock || lock.waitStart == 0) continue;
    const int64_t until_check = (lock.waitStart - now) / 1000 + DeadlockTimeout;
    if (until_check > -margin) wait = std::min(wait, until_check - margin);
  }
  return static_cast<int>(std::max<int64_t>(wait, 1));
}

void CancelAutovacuumOf(const std::vector<Oid>& tables) {
  const LockInstances locks;
  for (const LockInstance& lock : locks.all()) {
    if (lock.pid != MyProcPid && lock.holdMask >= LOCKBIT_ON(ShareUpdateExclusiveLock) && IsOnOneOf(tables, lock) &&
        IsAutovacuumThatYields(lock.pid))
      kill(lock.pid, SIGINT);
  }
}

}  // namespace firn
