#include "postgres/tiering/moves.h"

#include "postgres/catalog/catalog_table.h"
#include "postgres/catalog/policy_records.h"
#include "postgres/executor/row_locks.h"
#include "postgres/pg/pg_class.h"
#include "postgres/tiering/range_partitions.h"

extern "C" {
#include "access/parallel.h"
}

namespace firn {
namespace {

constexpr char kMoves[] = "partition_moves";

int64_t CountOf(const std::optional<CatalogTable::Row>& row) { return row ? NumberAt(*row, 2) : 0; }

// RecordMove also updates the parent's row in pg_class.
bool HasMovedSince(Oid relid, Snapshot snapshot) {
  if (!MayHaveChangedSince(relid, snapshot)) return false;
  const CatalogTable moves(kMoves, AccessShareLock);
  return moves.exists() && CountOf(moves.Find(relid, snapshot)) != CountOf(moves.Find(relid, nullptr));
}

}  // namespace

void RecordMove(Oid parent, Oid archive) {
  CatalogTable moves(kMoves, RowExclusiveLock);
  const int64_t count = CountOf(moves.Find(parent, nullptr));
  const CatalogTable::Row row = {int64_t{parent}, int64_t{archive}, count + 1};
  if (count == 0) {
    moves.Insert(row);
  } else {
    moves.Replace(parent, row);
  }
  // Only to give the row a new xmin: see HasMovedSince.
  SetPgClassColumn(parent, Anum_pg_class_relhassubclass, BoolGetDatum(true));
}

Oid LastArchiveOf(Oid parent) {
  const auto row = CatalogTable(kMoves, AccessShareLock).Find(parent, nullptr);
  return row ? static_cast<Oid>(NumberAt(*row, 1)) : InvalidOid;
}

bool CheckNoMoveSinceSnapshot(QueryDesc* query) {
  if (query->snapshot == nullptr || !IsMVCCSnapshot(query->snapshot) || IsParallelWorker()) return false;
  for (const RangeTblEntry* table : Each<RangeTblEntry>(query->plannedstmt->rtable)) {
    if (table->relkind != RELKIND_PARTITIONED_TABLE || !table->inh || !HasMovedSince(table->relid, query->snapshot))
      continue;
    if (!IsolationUsesXactSnapshot() && TookSnapshotBeforeLocks(query)) {
      Pg(RenewSnapshot, query);
      return true;
    }
    throw Error(
        sqlstate::kSerializationFailure, "could not serialize access due to a concurrent move of a partition",
        "Rows of table " + TableName(table->relid) + " have moved to or from its archive since the snapshot was taken.",
        "Retry the transaction.");
  }
  return false;
}

void ForgetTiering(Oid parent) {
  RemovePolicy(parent);
  for (const char* name : {kMoves, "archive_policy_runs"}) {
    if (CatalogTable table(name, RowExclusiveLock); table.exists()) table.Delete(parent);
  }
}

}  // namespace firn
