#include "postgres/tiering/giving_way.h"

#include <algorithm>
#include <csignal>
#include <span>

#include "postgres/pg/support.h"

extern "C" {
#include "utils/timeout.h"
}

namespace firn {
namespace {

constexpr int kLongestWaitMilliseconds = 500;
constexpr int kTimerMilliseconds = 100;  // It cuts a sleep short, and no vacuum_cost_delay is longer.

// Looks at the locks from a timer, and cancels the statement when one has a waiter.
class LockWatch {
 public:
  explicit LockWatch(std::span<const LOCK* const> locks) {
    static const TimeoutId registered = Pg(RegisterTimeout, USER_TIMEOUT, Look);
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
  // In a signal handler, so without the lock manager's own lock. A stale value costs one look or one retry.
  static void Look() {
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

// A weaker lock may stay out of the shared table.
const LOCK* SharedEntryOf(Oid relid) {
  LOCKTAG tag;
  SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
  LOCALLOCK* held = nullptr;
  Pg([&] { LockAcquireExtended(&tag, ShareUpdateExclusiveLock, false, false, true, &held, false); });
  return held->lock;
}

}  // namespace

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

// Not Sleep: the wait for the lock has left the latch set.
void PauseAfterWaitOf(int milliseconds) {
  Pg(WaitLatch, MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 2L * milliseconds, PG_WAIT_EXTENSION);
  CheckForInterrupts();
}

void UntilWanted(const std::vector<Oid>& relids, const std::function<void()>& work) {
  std::vector<const LOCK*> locks;
  std::ranges::transform(relids, std::back_inserter(locks), SharedEntryOf);
  const bool had_time_limit = get_timeout_active(STATEMENT_TIMEOUT);
  try {
    {
      const LockWatch watch(locks);
      work();
    }
    CheckForInterrupts();  // The timer may have fired after the last look.
  } catch (const PostgresError& error) {
    const bool has_timed_out = had_time_limit && !get_timeout_active(STATEMENT_TIMEOUT);
    if (error.data->sqlerrcode != ERRCODE_QUERY_CANCELED || !LockWatch::has_cancelled() || has_timed_out) throw;
    throw StartAgain{};
  }
}

}  // namespace firn
