#pragma once

#include <vector>

#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/archive_run.h"

namespace firn {

// The parent's partitions as they are now, and what the run has yet to move.
struct Survey {
  explicit Survey(const ArchiveRun& run);

  MoveKind kind() const { return attaches ? MoveKind::kAttached : MoveKind::kToSeparate; }
  bool attaches_first_time() const { return attaches && !is_attached; }
  // Where the archive will end after the next step.
  int64_t next_bound() const { return due.empty() ? late_to : due[0].to; }

  RangePartitions partitions;
  std::vector<RangePartition> due;  // The partitions that end by the cutoff, oldest first.
  bool is_attached = false;
  bool attaches = false;
  int64_t archived_to = 0;  // The attached archive's upper bound.
  // Rows of the default partition before this are late. It is the cutoff, or the start of the first partition that
  // remains if that is earlier and the archive is to be attached: their ranges must not overlap.
  int64_t late_to = 0;
};

// With their indexes.
int64_t BytesOf(const std::vector<Oid>& leaves);

}  // namespace firn
