#pragma once

// Who holds a lock, and who waits for one.

#include <algorithm>
#include <span>

#include "postgres/pg/support.h"

namespace firn {

// As in a row of pg_locks: the modes in which one process holds one lock, or waits for it.
using LockInstance = LockInstanceData;

// A copy of the server's lock table, as pg_locks reads it. LockHasWaiters would not do: it cannot be asked about a lock
// that took the fast path.
class LockInstances {
 public:
  LockInstances() {
    const InContext scope(memory_.get());
    const LockData* status = Pg(GetLockStatusData);
    all_ = {status->locks, static_cast<size_t>(status->nelements)};
  }

  std::span<const LockInstance> all() const { return all_; }
  bool Any(const auto& test) const { return std::ranges::any_of(all_, test); }

 private:
  OwnedContext memory_;
  std::span<const LockInstance> all_;
};

inline bool IsOnTable(const LockInstance& lock) { return lock.locktag.locktag_type == LOCKTAG_RELATION; }

inline bool IsOnOneOf(std::span<const Oid> tables, const LockInstance& lock) {
  return IsOnTable(lock) && lock.locktag.locktag_field1 == MyDatabaseId &&
         std::ranges::count(tables, lock.locktag.locktag_field2) > 0;
}

}  // namespace firn
