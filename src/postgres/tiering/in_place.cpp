#include "postgres/tiering/in_place.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/ddl/design.h"
#include "postgres/ddl/sync.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/pg_class.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/tiering/giving_way.h"
#include "postgres/tiering/obstacles.h"

extern "C" {
#include "catalog/dependency.h"
}

namespace firn {
namespace {

constexpr int64_t kLockGiveUpMicros = 10 * USECS_PER_MINUTE;

Error CannotTier(Relation table, const std::string& why, const std::string& hint,
                 const char* code = sqlstate::kFeatureNotSupported) {
  return {code, "cannot tier table " + TableName(RelationGetRelid(table)) + " in place, since " + why, {}, hint};
}

void CheckKind(Relation table) {
  const FormData_pg_class& row = *table->rd_rel;
  if (row.relkind == RELKIND_RELATION && row.relam == HEAP_TABLE_AM_OID &&
      RelationGetRelid(table) >= FirstNormalObjectId)
    return;
  throw CannotTier(table, "it is not a heap table of the user's", "Name the table that holds the rows.",
                   sqlstate::kWrongObjectType);
}

void CheckNoExclusion(Oid index_id, Relation table) {
  const OpenRelation index(index_id, AccessShareLock);
  if (!index->rd_index->indisexclusion) return;
  throw CannotTier(table, "it has exclusion constraint " + Quoted(NameOf(index.get())),
                   "Use a unique constraint or a trigger in its place.");
}

void CheckColumn(const FormData_pg_attribute& column) {
  if (column.attisdropped || column.attgenerated == ATTRIBUTE_GENERATED_VIRTUAL) return;
  try {
    Codec::For(column.atttypid, column.atttypmod, CurrentMemoryContext);
  } catch (Error& error) {
    error.message = "column " + Quoted(NameOf(column)) + ": " + error.message;
    throw;
  }
}

void CheckMayBeTiered(Relation table, const std::string& time_column) {
  CheckKind(table);
  Obstacles obstacles;
  obstacles.Check([&] { CheckTimeColumn(table, time_column); });
  obstacles.Check([&] {
    if (table->rd_rel->relpersistence != RELPERSISTENCE_PERMANENT)
      throw CannotTier(table, "it is temporary or unlogged", "Use ALTER TABLE ... SET LOGGED first.");
  });
  obstacles.Check([&] {
    if (table->rd_rel->relispartition)
      throw CannotTier(table, "it is a partition", "Give its parent the policy.", sqlstate::kWrongObjectType);
  });
  for (const Oid index : EachOid(Pg(RelationGetIndexList, table)))
    obstacles.Check([&] { CheckNoExclusion(index, table); });
  for (int i = 0; i < table->rd_att->natts; ++i)
    obstacles.Check([&] { CheckColumn(*TupleDescAttr(table->rd_att, i)); });
  obstacles.ThrowIfAny();
}

OptionList TieringOptions(Oid relid, const std::string& time_column, const std::optional<std::string>& sort_by) {
  OptionList options = OptionList::Of(relid);
  options.Set(kWriteBufferOption, "true");
  options.Set(kTimeColumnOption, time_column);
  if (sort_by) options.Set("sort_by", *sort_by);
  return options;
}

void SetAccessMethod(Oid relid, Oid method) {
  SetPgClassColumn(relid, Anum_pg_class_relam, ObjectIdGetDatum(method));
  Pg([&] {
    deleteDependencyRecordsForClass(RelationRelationId, relid, AccessMethodRelationId, DEPENDENCY_NORMAL);
    const ObjectAddress table{RelationRelationId, relid};
    const ObjectAddress used{AccessMethodRelationId, method};
    recordDependencyOn(&table, &used, DEPENDENCY_NORMAL);
    CommandCounterIncrement();
  });
  MarkChanged(relid, TableChange::kRelation);
  SyncIfChanged(relid);
}

void CheckNotInUse(Oid relid) { Pg(CheckTableNotInUse, OpenRelation(relid, NoLock).get(), "ALTER TABLE"); }

}  // namespace

void LockWithoutHoldingUp(Oid relid, const std::function<void()>& prepare) {
  const TimestampTz deadline = GetCurrentTimestamp() + kLockGiveUpMicros;
  const auto try_for = [&](int milliseconds) {
    if (MustGiveWay({relid})) throw StartAgain{};
    return LockWithin(TimeoutBeforeNextDeadlockCheck(milliseconds),
                      [&] { Pg(LockRelationOid, relid, AccessExclusiveLock); });
  };
  const auto attempt = [&] {
    if (!OpenRelation(relid, ShareUpdateExclusiveLock))
      throw Error(sqlstate::kUndefinedTable, "the table has been dropped");
    prepare();
    if (TryLocksUntil(deadline, try_for)) return;
    throw Error(sqlstate::kLockNotAvailable, "could not lock table " + TableName(relid),
                "Other transactions kept using it for ten minutes.",
                "End the long transactions, which pg_locks shows, and try again.");
  };
  while (true) {
    try {
      return InSubtransaction(attempt);
    } catch (const StartAgain&) {
      PauseAfterWaitOf(kFirstWaitMilliseconds);
    }
  }
}

void TierInPlace(Oid relid, const std::string& time_column, const std::optional<std::string>& sort_by) {
  CheckOwner(relid);
  Pg(PreventCommandIfReadOnly, "firn.add_archive_policy()");
  bool was_tiered = false;
  // The first metadata file is written before the exclusive lock, since a store may be slow.
  LockWithoutHoldingUp(relid, [&] {
    const OpenRelation table(relid, NoLock);
    was_tiered = IsTiered(table.get());
    if (was_tiered) return;
    CheckMayBeTiered(table.get(), time_column);
    RegisterConvertedTable(relid, TieringOptions(relid, time_column, sort_by));
  });
  CheckNotInUse(relid);
  TieringOptions(relid, time_column, sort_by).Store(relid);  // Not before the lock: see StartAgain.
  if (!was_tiered) return SetAccessMethod(relid, Pg(get_table_am_oid, "iceberg", false));
  MarkChanged(relid, TableChange::kProperties);
  SyncIfChanged(relid);
}

void TurnIntoHeap(Oid relid) {
  CheckNotInUse(relid);
  OptionList options = OptionList::Of(relid);
  KeepHeapOptions(options);
  options.Store(relid);
  SetAccessMethod(relid, HEAP_TABLE_AM_OID);
}

}  // namespace firn
