#include "postgres/tiering/late_rows.h"

#include "postgres/buffer/buffer_heap.h"
#include "postgres/keys/index_key.h"
#include "postgres/table/as_owner.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/heap_scan.h"
#include "postgres/tiering/references.h"

extern "C" {
#include "catalog/partition.h"
}

namespace firn {
namespace {

auto IsLate(Oid leaf, const RangeKey& key, int64_t to) {
  return [&key, to, attnum = Pg(get_attnum, leaf, ToServerText(key.column))](TupleTableSlot* row) {
    bool is_null = false;
    const Datum value = Pg(slot_getattr, row, int{attnum}, &is_null);
    return !is_null && key.FromDatum(value) < to;
  };
}

bool TryDelete(Relation heap, ItemPointerData tid, Snapshot snapshot, bool is_unpublished) {
  std::optional<UnpublishedDeletes> unpublished;
  if (is_unpublished) unpublished.emplace(heap);
  TM_FailureData failure;
  return Pg([&] {
           return table_tuple_delete(heap, &tid, GetCurrentCommandId(true), snapshot, InvalidSnapshot, /*wait=*/false,
                                     &failure, /*changingPart=*/false);
         }) == TM_Ok;
}

// The leaf, and the tables between it and the parent.
void CheckNoneReferencedByName(Oid leaf, Oid parent) {
  for (Oid table = leaf; table != parent; table = Pg(get_partition_parent, table, false))
    CheckNotReferencedByName(table);
}

}  // namespace

int64_t CountLateRows(const RangePartitions& partitions, int64_t to) {
  int64_t rows = 0;
  for (const Oid leaf : LeavesOf(partitions.default_partition, AccessShareLock)) {
    CheckSource(leaf);
    rows += CountRows(leaf, IsLate(leaf, partitions.key, to));
  }
  return rows;
}

int64_t MoveLateRows(const RangePartitions& partitions, int64_t to, Oid archive, KeyCheck keys, bool is_attached) {
  const OpenRelation target(archive, RowExclusiveLock);
  int64_t moved = 0;
  for (const Oid leaf : LeavesOf(partitions.default_partition, RowExclusiveLock)) {
    CheckSource(leaf);
    const auto is_late = IsLate(leaf, partitions.key, to);
    // Once expected, the check would read the rows of the partition that this transaction moves, too.
    if (keys == KeyCheck::kNeeded && HasKey(target.get()) && CountRows(leaf, is_late) == 0) continue;
    const OpenRelation heap(leaf, NoLock);
    ArchiveRows rows(heap.get(), target.get(), keys);
    const LatestSnapshot snapshot;
    const int64_t moved_before = moved;
    AsOwner(archive, [&] {
      ScanPages(heap.get(), snapshot, rows.slot(), [&] {
        if (!is_late(rows.slot()) || !TryDelete(heap.get(), rows.slot()->tts_tid, snapshot.get(), is_attached)) return;
        rows.Insert();
        ++moved;
      });
    });
    if (moved == moved_before) continue;
    CheckNoneReferencedByName(leaf, partitions.parent);
    if (!is_attached) Pg(CheckCmdReplicaIdentity, heap.get(), CMD_DELETE);
  }
  Pg(CommandCounterIncrement);
  return moved;
}

void CheckLateRows(const RangePartitions& partitions, int64_t to, Oid archive) {
  for (const Oid leaf : LeavesOf(partitions.default_partition, AccessShareLock)) {
    CheckSource(leaf);
    if (CountRows(leaf, IsLate(leaf, partitions.key, to)) == 0) continue;
    CheckNoneReferencedByName(leaf, partitions.parent);
    CheckSatisfiesForeignKeys(leaf, archive);
  }
}

}  // namespace firn
