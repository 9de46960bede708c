#include "postgres/tiering/restore.h"

#include "common/text.h"
#include "postgres/catalog/records.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/replication/publications.h"
#include "postgres/tiering/all_rows.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/common_owner.h"
#include "postgres/tiering/giving_way.h"
#include "postgres/tiering/late_rows.h"
#include "postgres/tiering/lock_table.h"
#include "postgres/tiering/moves.h"
#include "postgres/tiering/new_rows.h"
#include "postgres/tiering/swap_locks.h"

extern "C" {
#include "commands/trigger.h"
}

namespace firn {
namespace {

constexpr int64_t kRestoreLockWaitMicros = 10 * USECS_PER_MINUTE;
constexpr int kPoliteAttempts = 3;
constexpr char kRestoreProof[] = "firn_restored_bound";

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

// As in the other direction, no trigger sees the rows move. The caller's lock keeps others from seeing them off.
uint64_t DeleteUnseen(Oid archive, const std::string& range) {
  const OpenRelation table(archive, NoLock);
  std::vector<std::pair<std::string, char>> triggers;
  for (int i = 0; table->trigdesc != nullptr && i < table->trigdesc->numtriggers; ++i)
    triggers.emplace_back(table->trigdesc->triggers[i].tgname, table->trigdesc->triggers[i].tgenabled);
  const auto switch_triggers = [&](bool on) {
    for (const auto& [name, fires] : triggers) {
      Pg(EnableDisableTrigger, table.get(), name.c_str(), Oid{InvalidOid}, on ? fires : char{TRIGGER_DISABLED},
         /*skip_system=*/true, /*recurse=*/false, AccessExclusiveLock);
    }
    Pg(CommandCounterIncrement);
  };
  switch_triggers(false);
  const uint64_t rows = ExecuteSql(std::format("DELETE FROM ONLY {} WHERE {}", QualifiedName(archive), range));
  switch_triggers(true);
  return rows;
}

void CheckNotPublished(Oid parent) {
  if (const auto publication = FindPublicationOf(parent)) {
    throw Error(sqlstate::kFeatureNotSupported,
                "cannot restore a partition of table " + TableName(parent) + " of publication " + Quoted(*publication),
                "Subscribers would get neither the new partition nor its rows.",
                "Make the partition on each server, and move the rows with DELETE ... RETURNING and INSERT.");
  }
}

// One attempt. A polite one throws StartAgain where it would hold the application up for the time of a copy.
class Restorer {
 public:
  Restorer(Oid parent, Oid archive, int64_t from, int64_t to, bool is_polite)
      : parent_(parent), archive_(archive), from_(from), to_(to), is_polite_(is_polite) {}

  Oid Run() {
    Prepare();
    // Writers of the archive hold a lock on the parent, so keeping them out during the copy would keep us from the
    // swap.
    const std::string copied_version = NewestPointer(archive_).metadata_location;
    AsCommonOwner(parent_, archive_, [&] {
      CreatePartition();
      is_polite_ ? UntilWanted({parent_, archive_}, [&] { Copy(); }) : Copy();
    });
    Lock();
    // Until they were locked, the tables could get new expressions.
    AsCommonOwner(parent_, archive_, [&] {
      DeleteCopiedRows(copied_version);
      Attach();
    });
    Notice(std::format("restored partition {}: {} rows", Quoted(name_), rows_));
    return Pg(get_relname_relid, ToServerText(name_), Pg(get_rel_namespace, parent_));
  }

 private:
  void Prepare() {
    const RangePartitions partitions = RangePartitions::Of(parent_);
    CheckNotPublished(parent_);
    const bool is_attached = partitions.Find(archive_) != nullptr;
    CheckArchive(partitions, archive_, is_attached);
    CheckRange(partitions, archive_, from_, to_);
    if (!is_attached) CheckNoLateRows(partitions, from_, to_);

    key_ = partitions.key;
    name_ = ChooseName(partitions, from_);
    table_ = SqlIdentifier(ToUtf8(Pg(get_namespace_name, Pg(get_rel_namespace, parent_)))) + "." + SqlIdentifier(name_);
    range_ = key_.Compare(">=", from_) + " AND " + key_.Compare("<", to_);
  }

  void CreatePartition() const {
    const std::string owner = ToUtf8(Pg(GetUserNameFromId, OpenRelation(parent_, NoLock)->rd_rel->relowner, false));
    ExecuteSql(std::format(
        "CREATE TABLE {} (LIKE {} INCLUDING ALL EXCLUDING IDENTITY EXCLUDING STATISTICS, CONSTRAINT {} CHECK "
        "({} IS NOT NULL AND {})) USING heap",
        table_, QualifiedName(parent_), kRestoreProof, SqlIdentifier(key_.column), range_));
    ExecuteSql(std::format("ALTER TABLE {} OWNER TO {}", table_, SqlIdentifier(owner)));
  }

  void Copy() {
    rows_ = ExecuteSql(std::format("INSERT INTO {0} ({1}) SELECT {1} FROM ONLY {2} WHERE {3}", table_,
                                   StoredColumns(parent_), QualifiedName(archive_), range_));
  }

  void Lock() const {
    SwapLocks swap(parent_, InvalidOid, archive_, /*changes_bound=*/true);
    swap.AddReferencedTables();
    swap.Take(GetCurrentTimestamp() + kRestoreLockWaitMicros, [&] {
      if (!IsInTheWay(swap.tables())) return;
      if (is_polite_) throw StartAgain{};
      throw Error(sqlstate::kLockNotAvailable, "other commands kept interrupting the restore of a partition",
                  "The rows are still in the archive.",
                  "Try again in a new transaction, when the table is not being altered.");
    });
    CheckRange(RangePartitions::Of(parent_), archive_, from_, to_);
  }

  // With no new row in the range, an equal count means the same rows.
  void DeleteCopiedRows(const std::string& copied_version) {
    const bool has_changed = NewestPointer(archive_).metadata_location != copied_version;
    if (has_changed && !is_polite_) {
      ExecuteSql("TRUNCATE " + table_);
      Copy();
    } else if (has_changed && HasNewRows(archive_, copied_version, key_, from_, to_)) {
      throw StartAgain{};
    }
    if (DeleteUnseen(archive_, range_) == rows_) return;
    if (has_changed && is_polite_) throw StartAgain{};
    throw InternalError("the archive did not give up as many rows as were copied");
  }

  void Attach() const {
    const RangePartitions partitions = RangePartitions::Of(parent_);
    CheckDefaultPartitionsOwner(partitions);
    if (partitions.Find(archive_) != nullptr) SetArchiveBound(partitions, archive_, from_);
    ExecuteSql(std::format("ALTER TABLE {} ATTACH PARTITION {} FOR VALUES FROM ({}) TO ({})", QualifiedName(parent_),
                           table_, SqlLiteral(key_.Text(from_)), SqlLiteral(key_.Text(to_))));
    ExecuteSql(std::format("ALTER TABLE {} DROP CONSTRAINT {}", table_, kRestoreProof));
    RecordMove(parent_, archive_);
  }

  const Oid parent_;
  const Oid archive_;
  const int64_t from_;
  const int64_t to_;
  const bool is_polite_;
  RangeKey key_;
  std::string name_;
  std::string table_;  // As SQL, like the next.
  std::string range_;
  uint64_t rows_ = 0;
};

}  // namespace

Oid RestorePartition(Oid parent, Oid archive, int64_t from, int64_t to) {
  if (IsolationUsesXactSnapshot()) {
    throw Error(sqlstate::kFeatureNotSupported, "a partition can be restored only at READ COMMITTED",
                "It must get every row that has been committed.", "BEGIN ISOLATION LEVEL READ COMMITTED first.");
  }
  const auto all_rows = DemandAllRows();
  for (int attempt = 0;; ++attempt) {
    try {
      Oid restored = InvalidOid;
      InSubtransaction([&] { restored = Restorer(parent, archive, from, to, attempt < kPoliteAttempts).Run(); });
      return restored;
    } catch (const StartAgain&) {
      continue;
    }
  }
}

}  // namespace firn
