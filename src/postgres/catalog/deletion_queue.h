#pragma once

// Files and tables that wait to be deleted. Readers may still need them, so the wait starts when their entry commits.

#include <functional>
#include <string>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// An entry is ripe once no snapshot is older than its transaction, and the retention period has passed.
struct DeletionHorizon {
  // Call it with no snapshot of this backend's open, which would count too.
  static DeletionHorizon Now();

  TransactionId oldest_xmin = InvalidTransactionId;
  TimestampTz cutoff = 0;
};

// With `skips_queued`, those that are there already keep their place.
void QueueFiles(const std::string& table_uuid, std::vector<std::string> paths, bool skips_queued);

// Takes a batch of the table's ripe files off the queue. The caller deletes them before it commits.
std::vector<std::string> TakeDeletableFiles(const std::string& table_uuid, const DeletionHorizon& horizon);

struct DroppedTable {
  std::string uuid;
  std::string folder;
  std::string owner;
  std::string metadata_location;
};

void QueueDroppedTable(const DroppedTable& table);
std::vector<DroppedTable> DeletableDroppedTables(const DeletionHorizon& horizon);
// Takes it off the queue. False if another connection is doing that, or has.
bool TakeDroppedTable(const std::string& table_uuid);

}  // namespace firn
