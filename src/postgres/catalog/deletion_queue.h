#pragma once

// A file that has left a table may still be read: by a transaction with an older snapshot, or by another engine, of
// whose queries we know nothing. So nothing committed is deleted at once. The transaction that gives a file up, or
// drops a table, adds an entry to a queue, and VACUUM deletes what the entry names once it is past the DeletionHorizon.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// An entry is past the horizon when every snapshot sees its transaction, and firn.file_retention has gone by.
struct DeletionHorizon {
  // Call it while this backend has no snapshot, which would hold the horizon back like any other.
  static DeletionHorizon Now();

  TransactionId oldest_xmin = InvalidTransactionId;
  TimestampTz latest_queued_at = 0;
};

// With `skips_queued`, a path that is in the queue already is not added again.
void QueueFiles(const std::string& table_uuid, std::vector<std::string> paths, bool skips_queued);

// Takes a batch of the table's deletable files off the queue. The caller deletes them before it commits.
std::vector<std::string> TakeDeletableFiles(const std::string& table_uuid, const DeletionHorizon& horizon);

// Removes from `files` those that are in the table's queue, and returns the sum of their sizes.
int64_t TakeOutQueued(const std::string& table_uuid, std::map<std::string, int64_t>& files);

struct DroppedTable {
  std::string uuid;
  std::string folder;
  std::string owner;
  std::string metadata_location;
};

void QueueDroppedTable(const DroppedTable& table);
std::vector<DroppedTable> DeletableDroppedTables(const DeletionHorizon& horizon);
std::vector<DroppedTable> AllDroppedTables();
// Gives those of one owner (owner.h) to another.
void ReassignDroppedTables(const std::string& from, const std::string& to);
// Keeps other connections from deleting its files too. False if one is doing that, or has.
bool LockDroppedTable(const std::string& table_uuid);
void ForgetDroppedTable(const std::string& table_uuid);

}  // namespace firn
