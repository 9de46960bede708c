// The functions that move partitions. See docs/tiering.md.

#include "postgres/catalog/locks.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/tiering/archive_run.h"
#include "postgres/tiering/moves.h"
#include "postgres/tiering/restore.h"

namespace firn {
namespace {

int64_t MicrosOf(Datum interval) {
  const Interval* span = DatumGetIntervalP(interval);
  const double days = span->month * double{DAYS_PER_MONTH} + span->day;
  return static_cast<int64_t>(std::clamp(days * USECS_PER_DAY + static_cast<double>(span->time), 0.0, 1e17));
}

bool MoveNow(const Call& call, const ArchiveRun& run) {
  if (!call.MayCommit()) {
    throw Error(sqlstate::kInvalidTransactionTermination,
                "firn.archive_partitions cannot run inside a transaction block or a function",
                "It commits after each partition.", "CALL it by itself, or from a procedure that may COMMIT.");
  }
  Pg(PreventCommandIfReadOnly, "firn.archive_partitions");
  Pg(SPI_connect_ext, SPI_OPT_NONATOMIC);
  const bool has_moved = ArchivePartitions(run, InNextTransaction);
  Pg(SPI_finish);
  return has_moved;
}

Datum Archive(const Call& call) {
  ArchiveRun run{call.Table(0), call.Table(1), 0, DatumGetBool(call.Argument(3)), MicrosOf(call.Argument(5))};
  const bool is_dry_run = DatumGetBool(call.Argument(4));
  std::string if_none;
  bool has_found = false;
  WithLockWaitLimit(run, [&] {
    const RangeKey key = RangePartitions::Of(run.parent).key;
    run.before = key.Convert(call.Argument(2), call.TypeOf(2));
    // With the least cutoff, the caller only wants the tables checked.
    if (run.before > key.Least())
      if_none = std::format("table {} has nothing to archive before {}", TableName(run.parent), key.Text(run.before));
    has_found = is_dry_run && ListPartitionsToArchive(run);
  });
  if (!is_dry_run) has_found = MoveNow(call, run);
  if (!has_found && !if_none.empty()) Notice(if_none);
  return 0;
}

Datum Restore(const Call& call) {
  CheckOwner(call.Table(0));
  LockMoves(call.Table(0));  // Before any lock on the parent, which would keep a running mover from its swap.
  const RangePartitions partitions = RangePartitions::Of(call.Table(0));
  const bool is_attached = !partitions.ranges.empty() && IsIceberg(partitions.ranges[0].relid);
  Oid archive = InvalidOid;
  if (!call.IsNull(3)) {
    archive = call.Table(3);
  } else {
    archive = is_attached ? partitions.ranges[0].relid : LastArchiveOf(partitions.parent);
  }
  if (!OidIsValid(archive))
    throw Error(sqlstate::kUndefinedObject, "table " + TableName(partitions.parent) + " has no known archive", {},
                "Name it with archive => ...");
  const auto bound = [&](int index) { return partitions.key.Convert(call.Argument(index), call.TypeOf(index)); };
  Pg(UnlockRelationOid, partitions.parent, AccessShareLock);  // So that DDL can go first.
  return ObjectIdGetDatum(RestorePartition(partitions.parent, archive, bound(1), bound(2)));
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(archive_partitions, Archive)
FIRN_SQL_FUNCTION(restore_partition, Restore)
