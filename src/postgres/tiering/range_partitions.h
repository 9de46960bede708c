#pragma once

#include <optional>
#include <string>
#include <vector>

#include "postgres/pg/support.h"

namespace firn {

// The column that a table is range-partitioned by. Its values, of whichever type, are 64-bit integers here.
struct RangeKey {
  int64_t FromDatum(Datum value) const;
  // Converts text, or a value of any type that can be assigned to the column, and rounds it as a partition bound is.
  int64_t Convert(Datum value, Oid value_type) const;
  Datum ToDatum(int64_t value) const;
  std::string Text(int64_t value) const;
  // The SQL for `column <symbol> value`, qualified so that it means the same under any search_path.
  std::string Compare(const char* symbol, int64_t value) const;

  // -infinity, or the least integer: an attached archive's lower bound. Not MINVALUE, which pg_partman cannot read.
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
  // Takes AccessShareLock. Throws Error unless the table is range-partitioned by one date, timestamp or integer column.
  static RangePartitions Of(Oid parent);

  const RangePartition* Find(Oid relid) const;

  Oid parent = InvalidOid;
  RangeKey key;
  std::vector<RangePartition> ranges;  // Oldest first.
  Oid default_partition = InvalidOid;
};

// Locks and returns the table and its partitions at all levels. Empty if the table does not exist.
std::vector<Oid> TreeOf(Oid relid, LOCKMODE lock);
// The same, but returns only the tables that are not partitioned.
std::vector<Oid> LeavesOf(Oid relid, LOCKMODE lock);

// Sets an attached archive's upper bound in pg_class, and checks no row. The caller holds the swap's locks, and makes
// sure that the rows of the archive and of the default partition fit the new bound.
void SetArchiveBound(const RangePartitions& partitions, Oid archive, int64_t to);

}  // namespace firn
