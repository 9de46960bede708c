#pragma once

#include <optional>
#include <string>
#include <vector>

#include "postgres/pg/support.h"

namespace firn {

// The column that a table is range-partitioned by. Its values, of whichever type, are 64-bit integers here.
struct RangeKey {
  int64_t FromDatum(Datum value) const;
  // From a value of any type that can be assigned to it, or from text. It is rounded as a partition's bound would be.
  int64_t Convert(Datum value, Oid value_type) const;
  Datum ToDatum(int64_t value) const;
  std::string Text(int64_t value) const;
  // A condition in SQL, on any search path.
  std::string Compare(const char* symbol, int64_t value) const;

  // The bound of an archive. pg_partman cannot read MINVALUE.
  int64_t Least() const;

  std::string column;
  Oid type = InvalidOid;  // Not a domain.
  int32 typmod = -1;
};

struct RangePartition {
  Oid relid = InvalidOid;
  int64_t from = 0;
  int64_t to = 0;

  bool operator==(const RangePartition&) const = default;
};

// A partitioned table, as its catalog rows are now.
struct RangePartitions {
  // Locks the table for reading. Throws Error unless it has a key that we can work with.
  static RangePartitions Of(Oid parent);

  const RangePartition* Find(Oid relid) const;

  Oid parent = InvalidOid;
  RangeKey key;
  std::vector<RangePartition> ranges;  // Oldest first.
  Oid default_partition = InvalidOid;
};

// The table and all under it, which get the lock. Empty for no table.
std::vector<Oid> TreeOf(Oid relid, LOCKMODE lock);
// Those of them that hold rows.
std::vector<Oid> LeavesOf(Oid relid, LOCKMODE lock);

// Changes the catalog alone, so the caller answers for the rows. It holds the swap's locks.
void SetArchiveBound(const RangePartitions& partitions, Oid archive, int64_t to);

// Quoted, for messages.
std::string TableName(Oid relid);

}  // namespace firn
