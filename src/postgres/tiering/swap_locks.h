#pragma once

#include <functional>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// The swap is the last step of a move, which drops or attaches a partition. It needs AccessExclusiveLock on the parent
// and on the other tables that such DDL locks, and the archive's commit lock. While a request for those waits, every
// new query on the tables queues behind it. So they are all taken up front, in short tries with pauses in between.
class SwapLocks {
 public:
  // `partition`, if there is one, is to be dropped. The caller has it locked against DDL.
  SwapLocks(Oid parent, Oid partition, Oid archive, bool locks_archive);

  // Adds the tables at the other end of the parent's foreign keys, in both directions. They get triggers when a
  // partition is attached, and lose those of a foreign key that the partition brings along, as it does if the archive
  // has that key.
  void AddKeyTables();

  const std::vector<Oid>& tables() const { return tables_; }

  // Tries until it has all the locks. After a try that times out, it releases them, pauses, and calls `meanwhile`.
  // Throws 55P03 once `deadline` has passed.
  void Take(TimestampTz deadline, const std::function<void()>& meanwhile) const;

 private:
  void Add(Oid table, bool stays_readable);
  bool TryFor(int longest) const;

  Oid parent_;
  Oid archive_;
  std::vector<Oid> tables_;
  std::vector<Oid> readable_;  // Those of `tables_` that need only ShareRowExclusiveLock.
};

}  // namespace firn
