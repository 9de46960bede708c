#include "postgres/tiering/restore.h"

#include "common/text.h"
#include "postgres/buffer/flush_request.h"
#include "postgres/buffer/moved_in.h"
#include "postgres/catalog/records.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/pg_class.h"
#include "postgres/pg/row_receiver.h"
#include "postgres/pg/sql.h"
#include "postgres/replication/publications.h"
#include "postgres/table/layout.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/common_owner.h"
#include "postgres/tiering/giving_way.h"
#include "postgres/tiering/late_rows.h"
#include "postgres/tiering/moves.h"
#include "postgres/tiering/published.h"
#include "postgres/tiering/references.h"
#include "postgres/tiering/swap_locks.h"
#include "postgres/transaction/emptying.h"
#include "postgres/types/decode.h"

extern "C" {
#include "commands/trigger.h"
}

namespace firn {
namespace {

constexpr int64_t kRestoreLockWaitMicros = 10 * USECS_PER_MINUTE;
constexpr int kAttemptsThatGiveWay = 3;
constexpr char kRestoredBoundConstraint[] = "firn_restored_bound";

void CheckRange(const RangePartitions& partitions, Oid archive, int64_t from, int64_t to) {
  const RangeKey& key = partitions.key;
  if (from >= to || from == key.Least())
    throw Error(sqlstate::kInvalidParameterValue, "from_value must be finite, and less than to_value", {},
                "Give the new partition's bounds.");
  for (const RangePartition& range : partitions.ranges) {
    if (range.relid == archive && (to < range.to || from >= range.to)) {
      throw Error(sqlstate::kInvalidParameterValue, "only the newest range of an attached archive can be restored",
                  "Archive " + TableName(archive) + " ends at " + key.Text(range.to) + ".",
                  "Give a range that ends there.");
    }
    if (range.relid != archive && range.from < to && range.to > from) {
      throw Error(sqlstate::kInvalidParameterValue, "the range overlaps partition " + TableName(range.relid), {},
                  "Give a range that has been archived.");
    }
  }
}

void CheckNoLateRows(const RangePartitions& partitions, int64_t from, int64_t to) {
  if (CountLateRows(partitions, to) <= CountLateRows(partitions, from)) return;
  throw Error(sqlstate::kCheckViolation,
              "default partition " + TableName(partitions.default_partition) + " has rows in the range to restore", {},
              "Archive them first, with firn.archive_partitions.");
}

// As pg_partman would name it, for a day or a number.
std::string ChooseName(const RangePartitions& partitions, int64_t from) {
  std::string label = partitions.key.Text(from);
  label = label.substr(0, label.find(' '));
  std::erase(label, '-');
  const Oid schema = Pg(get_rel_namespace, partitions.parent);
  const char* name = Pg(ChooseRelationName, Pg(get_rel_name, partitions.parent), static_cast<const char*>(nullptr),
                        ToServerText("p" + label), schema, false);
  return ToUtf8(name);
}

std::string StoredColumns(Oid parent) {
  const OpenRelation table(parent, NoLock);
  std::vector<std::string> names;
  for (int i = 0; i < table->rd_att->natts; ++i) {
    const FormData_pg_attribute& column = *TupleDescAttr(table->rd_att, i);
    if (!column.attisdropped && column.attgenerated == 0) names.push_back(SqlIdentifier(NameOf(column)));
  }
  return Join(names, ", ");
}

// The name and the definition of each. Archived rows need not satisfy them.
auto ConstraintsThatAreNotValid(Oid parent) {
  return QueryRows(
      std::format("SELECT conname, pg_catalog.pg_get_constraintdef(oid) FROM pg_catalog.pg_constraint "
                  "WHERE conrelid OPERATOR(pg_catalog.=) '{}' AND contype OPERATOR(pg_catalog.=) ANY ('{{c,n}}') AND "
                  "NOT convalidated",
                  parent));
}

// A deferred check passes over a row that has been deleted, so the row would reach the new partition unchecked.
void CheckNoPendingTriggers(Oid archive) {
  if (!Pg(AfterTriggerPendingOnRel, archive)) return;
  throw Error(sqlstate::kObjectInUse,
              "cannot move rows out of table " + TableName(archive) + " because it has pending trigger events", {},
              "Commit first, or run SET CONSTRAINTS ALL IMMEDIATE.");
}

// A move fires no trigger, least of all a foreign key's, which would cascade. So for the DELETE, pg_class says that the
// archive has none. Unlike disabling them, that also lets it drop whole files unread. The caller holds
// AccessExclusiveLock, so no other transaction writes meanwhile.
uint64_t DeleteWithoutTriggers(Oid archive, const std::string& range) {
  CheckNotReferencedByName(archive);
  const bool has_triggers = OpenRelation(archive, NoLock)->rd_rel->relhastriggers;
  if (has_triggers) SetPgClassColumn(archive, Anum_pg_class_relhastriggers, BoolGetDatum(false));
  const uint64_t rows = ExecuteSql(std::format("DELETE FROM ONLY {} WHERE {}", QualifiedName(archive), range));
  if (has_triggers) SetPgClassColumn(archive, Anum_pg_class_relhastriggers, BoolGetDatum(true));
  return rows;
}

void CheckRowsMayComeBack(Oid parent) {
  if (const auto publication = FindPublicationOf(parent)) {
    throw Error(sqlstate::kFeatureNotSupported,
                "cannot restore a partition of table " + TableName(parent) + " of publication " + Quoted(*publication),
                "Its archive is not attached, and subscribers would get neither the new partition nor its rows.",
                "Make the partition on each server, and move the rows with DELETE ... RETURNING and INSERT.");
  }
}

// Whether the archive may have gained a row in [from, to) since the version whose metadata file is `since`.
// Skips the data files that can show no row beyond those of that version.
bool HasNewRows(Oid archive, const std::string& since, const RangeKey& key, int64_t from, int64_t to) {
  const SharedLayout layout = LayoutOf(archive);
  const MetadataPointer newest = NewestPointer(archive);
  const auto field = std::ranges::find(layout->schema(), key.column, &iceberg::Field::name);
  const Codec& codec = layout->codecs.at(field - layout->schema().begin());

  protocol::TableScan scan{
      .view = {.metadata_location = newest.metadata_location, .refuses_outside_files = newest.refuses_outside_files()},
      .columns = {*field},
      .changed_since = since};
  scan.columns[0].name = "c0";
  const auto call =
      StartQuery({.sql = std::format("SELECT DISTINCT c0 FROM {}('0') WHERE c0 IS NOT NULL", protocol::kScanFunction),
                  .scans = {scan}});
  for (protocol::Batch batch; call->ReceiveBatch(batch);) {
    for (size_t row = 0; row < batch.rows; ++row) {
      bool is_null = false;
      const int64_t value = key.FromDatum(Pg([&] { return DecodeValue(codec, batch.columns[0], row, is_null); }));
      if (value >= from && value < to) return true;
    }
  }
  return false;
}

// One attempt at a restore. With `gives_way`, it gives up rather than hold the application up for the length of a copy.
// Without, it finishes the copy whoever waits, and repeats it under the swap's locks if the archive changed.
class Restorer {
 public:
  Restorer(Oid parent, Oid archive, int64_t from, int64_t to, bool gives_way)
      : parent_(parent), archive_(archive), from_(from), to_(to), gives_way_(gives_way) {}

  // Returns the new partition, or InvalidOid if it has given up. Runs in a subtransaction of its own.
  Oid Run() {
    Prepare();
    // Writers are not locked out of the archive: one that waited for us would hold its lock on the parent, and block
    // the swap. So note the version that is copied, and look for changes afterwards.
    RequestFlush(archive_);
    const std::string copied_version = NewestPointer(archive_).metadata_location;
    AsCommonOwner(parent_, archive_, [&] {
      CheckMayCopy(SharedForeignKeys(parent_, archive_));
      CreatePartition();
    });
    try {
      InSubtransaction([&] { FillAndAttach(copied_version); });
    } catch (const StartAgain&) {
      DropPartition();
      ReleaseReadLocksOfSubtransaction();
      return InvalidOid;
    }
    Notice(std::format("restored partition {}: {} rows", Quoted(name_), rows_));
    Log(std::format("moved rows of table {} from archive {}: restored partition {}: {} rows", QualifiedName(parent_),
                    QualifiedName(archive_), Quoted(name_), rows_));
    return NewPartition();
  }

 private:
  Oid NewPartition() const { return Pg(get_relname_relid, ToServerText(name_), Pg(get_rel_namespace, parent_)); }

  void Prepare() {
    const RangePartitions partitions = RangePartitions::Of(parent_);
    const bool is_attached = partitions.Find(archive_) != nullptr;
    if (!is_attached) CheckRowsMayComeBack(parent_);
    is_attached_ = is_attached;
    CheckArchive(partitions, archive_, is_attached ? MoveKind::kAttached : MoveKind::kFromSeparate);
    CheckNotReferencedByName(archive_);
    CheckNoPendingTriggers(archive_);
    CheckRange(partitions, archive_, from_, to_);
    if (!is_attached) CheckNoLateRows(partitions, from_, to_);

    key_ = partitions.key;
    name_ = ChooseName(partitions, from_);
    table_ = SqlIdentifier(ToUtf8(Pg(get_namespace_name, Pg(get_rel_namespace, parent_)))) + "." + SqlIdentifier(name_);
    range_ = key_.Compare(">=", from_) + " AND " + key_.Compare("<", to_);
  }

  // The CHECK constraint implies the partition's bound, so that ATTACH PARTITION need not scan it under the locks.
  void CreatePartition() const {
    const std::string owner = ToUtf8(Pg(GetUserNameFromId, OpenRelation(parent_, NoLock)->rd_rel->relowner, false));
    ExecuteSql(std::format(
        "CREATE TABLE {} (LIKE {} INCLUDING ALL EXCLUDING IDENTITY EXCLUDING STATISTICS, CONSTRAINT {} CHECK "
        "({} IS NOT NULL AND {})) USING heap",
        table_, QualifiedName(parent_), kRestoredBoundConstraint, SqlIdentifier(key_.column), range_));
    // LIKE takes them for valid. They come back when the rows are in.
    for (const auto& constraint : ConstraintsThatAreNotValid(parent_))
      ExecuteSql(std::format("ALTER TABLE {} DROP CONSTRAINT {}", table_, SqlIdentifier(constraint[0])));
    ExecuteSql(std::format("ALTER TABLE {} OWNER TO {}", table_, SqlIdentifier(owner)));
  }

  // CreatePartition must not be undone by a rollback: see StartAgain.
  void DropPartition() const {
    AsCommonOwner(parent_, archive_, [&] {
      EmptyPartition();  // Its files stay until the commit.
      ExecuteSql("DROP TABLE " + table_);
    });
  }

  // TRUNCATE would be published.
  void EmptyPartition() const { Pg(heap_truncate_one_rel, OpenRelation(NewPartition(), NoLock).get()); }

  void FillAndAttach(const std::string& copied_version) {
    AsCommonOwner(parent_, archive_, [&] {
      if (gives_way_) {
        RunUntilLockIsWanted({parent_, archive_}, [&] { Copy(); });
      } else {
        Copy();
      }
    });
    Lock();
    // The tables may have gained expressions before they were locked, so AsCommonOwner must check them again.
    AsCommonOwner(parent_, archive_, [&] {
      DeleteCopiedRows(copied_version);
      Attach();
    });
  }

  // The rows of an attached archive meet the parent's constraints. They are not new to subscribers, so they go round
  // the executor.
  void CopyUnpublished() {
    const OpenRelation partition(NewPartition(), NoLock);
    TupleDesc attributes = RelationGetDescr(partition.get());
    std::vector<std::string> columns;
    for (int i = 0; i < attributes->natts; ++i) {
      const FormData_pg_attribute& column = *TupleDescAttr(attributes, i);
      columns.push_back(column.attgenerated == ATTRIBUTE_GENERATED_VIRTUAL ? "NULL" : SqlIdentifier(NameOf(column)));
    }
    MovedIn heap(partition.get());
    const CommandId command = Pg(GetCurrentCommandId, true);
    rows_ = 0;
    RowReceiver receiver([&](TupleTableSlot* row) {
      Pg(slot_getallattrs, row);
      HeapTuple tuple = Pg(heap_form_tuple, attributes, row->tts_values, row->tts_isnull);
      heap.Insert(tuple, command);
      heap_freetuple(tuple);
      ++rows_;
    });
    ExecuteSql(std::format("SELECT {} FROM ONLY {} WHERE {}", Join(columns, ", "), QualifiedName(archive_), range_),
               receiver.destination());
    Pg(pgstat_count_heap_insert, partition.get(), static_cast<PgStat_Counter>(rows_));
  }

  void Copy() {
    if (is_attached_) return CopyUnpublished();
    rows_ = ExecuteSql(std::format("INSERT INTO {0} ({1}) SELECT {1} FROM ONLY {2} WHERE {3}", table_,
                                   StoredColumns(parent_), QualifiedName(archive_), range_));
  }

  void Lock() const {
    SwapLocks swap(parent_, InvalidOid, archive_, /*locks_archive=*/true);
    swap.AddKeyTables();
    swap.Take(GetCurrentTimestamp() + kRestoreLockWaitMicros, [&] {
      if (!MustGiveWay(swap.tables())) return;
      if (gives_way_) throw StartAgain{};
      throw Error(sqlstate::kLockNotAvailable, "other commands kept interrupting the restore of a partition",
                  "The rows are still in the archive.",
                  "Try again in a new transaction, when the table is not being altered.");
    });
    CheckRange(RangePartitions::Of(parent_), archive_, from_, to_);
  }

  uint64_t RowsInRange() const {
    const auto count = std::format("SELECT pg_catalog.count(*) FROM ONLY {} WHERE {}", QualifiedName(archive_), range_);
    return std::stoull(QueryRows(count).at(0).at(0));
  }

  // The rows that are deleted must be exactly those that were copied. If the range has gained no row since the copy,
  // an equal count proves that.
  void DeleteCopiedRows(const std::string& copied_version) {
    FlushInTransaction(archive_);  // So that the pointer shows every change.
    const bool has_changed = NewestPointer(archive_).metadata_location != copied_version;
    if (has_changed && !gives_way_) {
      EmptyPartition();
      Copy();
    } else if (has_changed && (HasNewRows(archive_, copied_version, key_, from_, to_) || RowsInRange() != rows_)) {
      throw StartAgain{};
    }
    const AtExit done([outer = std::exchange(is_moving_rows, is_attached_)] { is_moving_rows = outer; });
    if (DeleteWithoutTriggers(archive_, range_) == rows_) return;
    throw InternalError("the archive did not give up as many rows as were copied");
  }

  void Attach() const {
    const RangePartitions partitions = RangePartitions::Of(parent_);
    CheckDefaultPartitionsOwner(partitions);
    if (partitions.Find(archive_) != nullptr) SetArchiveBound(partitions, archive_, from_);
    CarryOverForeignKeys(parent_, archive_, NewPartition());
    for (const auto& constraint : ConstraintsThatAreNotValid(parent_))
      ExecuteSql(
          std::format("ALTER TABLE {} ADD CONSTRAINT {} {}", table_, SqlIdentifier(constraint[0]), constraint[1]));
    ExecuteSql(std::format("ALTER TABLE {} ATTACH PARTITION {} FOR VALUES FROM ({}) TO ({})", QualifiedName(parent_),
                           table_, SqlLiteral(key_.Text(from_)), SqlLiteral(key_.Text(to_))));
    ExecuteSql(std::format("ALTER TABLE {} DROP CONSTRAINT {}", table_, kRestoredBoundConstraint));
    CopyReplicaIdentity(parent_, NewPartition());
    RecordMove(parent_, archive_);
  }

  const Oid parent_;
  const Oid archive_;
  const int64_t from_;
  const int64_t to_;
  const bool gives_way_;
  RangeKey key_;
  std::string name_;
  std::string table_;  // The new partition's qualified name, in SQL.
  std::string range_;  // The SQL condition for [from, to).
  bool is_attached_ = false;
  uint64_t rows_ = 0;
};

}  // namespace

Oid RestorePartition(Oid parent, Oid archive, int64_t from, int64_t to) {
  if (IsolationUsesXactSnapshot()) {
    throw Error(sqlstate::kFeatureNotSupported, "a partition can be restored only at READ COMMITTED",
                "It must get every row that has been committed.", "BEGIN ISOLATION LEVEL READ COMMITTED first.");
  }
  if (IsRemote(archive)) {
    throw Error(sqlstate::kFeatureNotSupported, "cannot restore a partition from an archive in a REST catalog",
                "A crash between the catalog's commit and PostgreSQL's would lose its rows.",
                "Copy the rows to a new table, commit, and only then delete them from the archive.");
  }
  const auto all_rows = DemandAllRows();
  Oid restored = InvalidOid;
  for (int attempt = 0; !OidIsValid(restored); ++attempt)
    InSubtransaction([&] { restored = Restorer(parent, archive, from, to, attempt < kAttemptsThatGiveWay).Run(); });
  return restored;
}

}  // namespace firn
