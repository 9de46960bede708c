#pragma once

#include <functional>

#include "postgres/pg/server.h"

namespace firn {

struct ArchiveRun {
  Oid parent = InvalidOid;
  Oid archive = InvalidOid;
  int64_t before = 0;  // A value of the parent's RangeKey.
  bool attaches = false;
  int64_t lock_wait_micros = 0;                   // For the locks of each partition.
  std::function<void()> check_is_wanted = [] {};  // Called between tries for the swap. It may throw to end the run.
};

// Runs its argument in a transaction of its own, at READ COMMITTED, and undoes it if it throws.
using InTransaction = std::function<void(const std::function<void()>&)>;

// Moves the partitions that end by the cutoff, and the late rows. Returns whether there were any. See docs/tiering.md.
bool ArchivePartitions(const ArchiveRun& run, const InTransaction& in_transaction);

// For what goes before or after a run: it fails, as the run would, if a lock takes longer than the run's patience.
void WithLockWaitLimit(const ArchiveRun& run, const std::function<void()>& work);

// Says what a run would move.
bool ListPartitionsToArchive(const ArchiveRun& run);

}  // namespace firn
