#pragma once

// Moves old heap partitions to an Iceberg table, the archive, while the application goes on using them. Copying under
// an exclusive lock would stop the application for the whole copy, so the mover takes each partition in three steps:
//
//   1. It vacuums the partition if need be, so that most pages are all-visible (visibility_map.h).
//   2. It copies the rows, and catches up with what writers changed meanwhile (heap_copy.h).
//   3. The swap: under exclusive locks (swap_locks.h) it catches up once more, drops the partition, and extends an
//      attached archive over its range (attach_archive.h).
//
// Before its first attachment, the archive gets the parent's indexes and foreign keys (archive_indexes.h,
// references.h).
//
// Steps 2 and 3 are one transaction. If the mover holds others up before the swap, it aborts and starts the partition
// again (giving_way.h). docs/tiering.md has the user's view.

#include <functional>

#include "postgres/pg/own_transactions.h"

namespace firn {

struct ArchiveRun {
  Oid parent = InvalidOid;
  Oid archive = InvalidOid;
  int64_t before = 0;  // The cutoff: a value of the partition column, as RangeKey represents it.
  bool attaches = false;
  int64_t lock_wait_micros = 0;                   // The longest wait for one partition's locks.
  std::function<void()> check_is_wanted = [] {};  // Called between tries for the swap's locks. Throws to end the run.
};

// Moves the partitions that end by the cutoff, and the late rows. Returns whether there were any.
bool ArchivePartitions(const ArchiveRun& run, const InTransaction& in_transaction);

// For work before or after a run. Like the run, it throws 55P03 if it waits longer than `lock_wait_micros` for a lock.
void WithLockWaitLimit(const ArchiveRun& run, const std::function<void()>& work);

// The dry run: reports what a run would move, in NOTICEs, and returns whether there is anything. Gives a WARNING for
// each partition with a value that Iceberg cannot store. Throws an Error that lists all other obstacles.
bool ListPartitionsToArchive(const ArchiveRun& run);

}  // namespace firn
