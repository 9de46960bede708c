#include "postgres/tiering/survey.h"

#include <algorithm>
#include <limits>

namespace firn {

Survey::Survey(const ArchiveRun& run) : partitions(RangePartitions::Of(run.parent)) {
  const RangePartition* own = partitions.Find(run.archive);
  is_attached = own != nullptr;
  attaches = run.attaches || is_attached;
  archived_to = is_attached ? own->to : partitions.key.Least();
  late_to = run.before;
  for (const RangePartition& range : partitions.ranges) {
    if (range.relid == run.archive) continue;
    if (range.to <= run.before && range.to != std::numeric_limits<int64_t>::max()) {
      due.push_back(range);
    } else if (attaches) {
      late_to = std::min(late_to, range.from);
    }
  }
}

int64_t BytesOf(const std::vector<Oid>& leaves) {
  int64_t bytes = 0;
  for (const Oid leaf : leaves)
    bytes += DatumGetInt64(Pg([&] { return DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(leaf)); }));
  return bytes;
}

}  // namespace firn
