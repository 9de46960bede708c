#include "postgres/ddl/publishing.h"

#include "postgres/buffer/buffer_storage.h"
#include "postgres/buffer/flush.h"
#include "postgres/ddl/sync.h"
#include "postgres/replication/publications.h"

namespace firn {

void PrepareNewlyPublished(const std::set<Oid>& before) {
  if (IsBinaryUpgrade) return;  // Each table comes as it was.
  Pg(CommandCounterIncrement);
  for (const Oid relid : PublishedIcebergTables()) {
    if (before.contains(relid)) continue;
    // Either lock waits for the statements that are going round the buffer.
    const OpenRelation table(relid, WantsBuffer(relid) ? ExclusiveLock : AccessExclusiveLock);
    if (!table || !IsIceberg(table.get())) continue;
    if (HasHeap(table.get())) RemoveUnusedAnchors(table.get());  // They have no values.
    if (!WantsBuffer(relid)) MarkChanged(relid, TableChange::kRelation);
    Pg(CacheInvalidateRelcacheByRelid, relid);
  }
}

}  // namespace firn
