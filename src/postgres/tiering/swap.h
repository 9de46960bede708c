#pragma once

#include <functional>

#include "postgres/tiering/range_partitions.h"

namespace firn {

// Takes the locks under which a partition comes or goes: on the parent, the default partition, `partition`, and with
// `changes_bound` the archive. Whoever is in the way holds the application up only briefly, since it lets go and
// tries again, after calling `meanwhile`. Throws 55P03 once `deadline` has passed.
void LockForSwap(Oid parent, Oid partition, Oid archive, bool changes_bound, TimestampTz deadline,
                 const std::function<void()>& meanwhile);

// Makes the archive the partition for all before `to`, without reading it. No other partition has such rows.
void AttachArchive(Oid parent, Oid archive, int64_t to);

// What that asks of an archive that is not attached yet. The first may have to read it.
void CopyValidChecks(Oid parent, Oid archive);
void CheckArchiveEndsBy(const RangeKey& key, Oid archive, int64_t to);

}  // namespace firn
