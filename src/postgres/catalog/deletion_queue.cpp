#include "postgres/catalog/deletion_queue.h"

#include <set>

#include "postgres/catalog/catalog_table.h"
#include "postgres/settings/settings.h"

namespace firn {
namespace {

using Row = CatalogTable::Row;

constexpr char kQueue[] = "deletion_queue";
constexpr char kDropped[] = "dropped_tables";
constexpr size_t kBatchFiles = 20'000;

bool HasWaited(const Row& row, const DeletionHorizon& horizon) {
  return std::get<int64_t>(row.back()) <= horizon.latest_queued_at;
}

bool IsPastReaders(HeapTuple tuple, const DeletionHorizon& horizon) {
  return TransactionIdPrecedes(HeapTupleHeaderGetXmin(tuple->t_data), horizon.oldest_xmin);
}

DroppedTable ToDroppedTable(const Row& row) { return {TextAt(row, 0), TextAt(row, 1), TextAt(row, 2), TextAt(row, 3)}; }

}  // namespace

DeletionHorizon DeletionHorizon::Now() {
  const CatalogTable queue(kQueue, AccessShareLock);
  InvalidateCatalogSnapshot();
  // Heap's VACUUM uses the same horizon, so hot_standby_feedback and replication slots hold it back too.
  return {Pg(GetOldestNonRemovableTransactionId, queue.relation()),
          GetCurrentTimestamp() - FileRetentionSeconds() * USECS_PER_SEC};
}

void QueueFiles(const std::string& table_uuid, std::vector<std::string> paths, bool skips_queued) {
  CatalogTable queue(kQueue, RowExclusiveLock);
  std::set<std::string> fresh(std::make_move_iterator(paths.begin()), std::make_move_iterator(paths.end()));
  if (skips_queued) {
    queue.Scan(table_uuid, [&](const Row& row, HeapTuple) {
      fresh.erase(TextAt(row, 1));
      return !fresh.empty();
    });
  }
  const OwnedContext scratch;
  for (const std::string& path : fresh) {
    MemoryContextReset(scratch.get());
    const InContext scope(scratch.get());
    queue.Insert({table_uuid, path, int64_t{GetCurrentTimestamp()}});
  }
}

std::vector<std::string> TakeDeletableFiles(const std::string& table_uuid, const DeletionHorizon& horizon) {
  const CatalogTable queue(kQueue, RowExclusiveLock);
  std::vector<std::string> paths;
  queue.Scan(table_uuid, [&](const Row& row, HeapTuple tuple) {
    if (!HasWaited(row, horizon) || !IsPastReaders(tuple, horizon)) return false;
    paths.push_back(TextAt(row, 1));
    Pg(CatalogTupleDelete, queue.relation(), &tuple->t_self);
    return paths.size() < kBatchFiles;
  });
  Pg(CommandCounterIncrement);
  return paths;
}

int64_t TakeOutQueued(const std::string& table_uuid, std::map<std::string, int64_t>& files) {
  int64_t bytes = 0;
  CatalogTable(kQueue, AccessShareLock).Scan(table_uuid, [&](const Row& row, HeapTuple) {
    if (const auto queued = files.extract(TextAt(row, 1))) bytes += queued.mapped();
    return !files.empty();
  });
  return bytes;
}

void QueueDroppedTable(const DroppedTable& table) {
  CatalogTable dropped(kDropped, RowExclusiveLock);
  if (dropped.exists())
    dropped.Insert({table.uuid, table.folder, table.owner, table.metadata_location, int64_t{GetCurrentTimestamp()}});
}

std::vector<DroppedTable> DeletableDroppedTables(const DeletionHorizon& horizon) {
  std::vector<DroppedTable> tables;
  CatalogTable(kDropped, AccessShareLock).Scan({}, [&](const Row& row, HeapTuple tuple) {
    if (HasWaited(row, horizon) && IsPastReaders(tuple, horizon)) tables.push_back(ToDroppedTable(row));
    return true;
  });
  return tables;
}

std::vector<DroppedTable> AllDroppedTables() {
  std::vector<DroppedTable> tables;
  CatalogTable(kDropped, AccessShareLock).Scan({}, [&](const Row& row, HeapTuple) {
    tables.push_back(ToDroppedTable(row));
    return true;
  });
  return tables;
}

void ReassignDroppedTables(const std::string& from, const std::string& to) {
  CatalogTable dropped(kDropped, ShareUpdateExclusiveLock);  // Waits for whoever has called LockDroppedTable.
  dropped.Scan({}, [&](const Row& row, HeapTuple tuple) {
    if (ToDroppedTable(row).owner == from) dropped.Replace(tuple->t_self, {row[0], row[1], to, row[3], row[4]});
    return true;
  });
}

bool LockDroppedTable(const std::string& table_uuid) {
  const CatalogTable dropped(kDropped, RowExclusiveLock);
  if (!Pg(ConditionalLockRelation, dropped.relation(), ShareUpdateExclusiveLock)) return false;
  Pg(InvalidateCatalogSnapshot);
  bool is_left = false;
  dropped.Scan(table_uuid, [&](const Row&, HeapTuple) {
    is_left = true;
    return false;
  });
  return is_left;
}

void ForgetDroppedTable(const std::string& table_uuid) {
  const CatalogTable dropped(kDropped, RowExclusiveLock);
  dropped.Scan(table_uuid, [&](const Row&, HeapTuple tuple) {
    Pg(CatalogTupleDelete, dropped.relation(), &tuple->t_self);
    return false;
  });
}

}  // namespace firn
