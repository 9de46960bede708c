#include "postgres/tiering/restore.h"

#include "common/text.h"
#include "postgres/bridge/sql.h"
#include "postgres/catalog/records.h"
#include "postgres/replication/publications.h"
#include "postgres/tiering/all_rows.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/late_rows.h"
#include "postgres/tiering/moves.h"
#include "postgres/tiering/swap_locks.h"

extern "C" {
#include "commands/trigger.h"
}

namespace firn {
namespace {

constexpr int64_t kRestorePatienceMicros = 10 * USECS_PER_MINUTE;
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

}  // namespace

Oid RestorePartition(Oid parent, Oid archive, int64_t from, int64_t to) {
  if (IsolationUsesXactSnapshot()) {
    throw Error(sqlstate::kFeatureNotSupported, "a partition can be restored only at READ COMMITTED",
                "It must get every row that has been committed.", "BEGIN ISOLATION LEVEL READ COMMITTED first.");
  }
  RangePartitions partitions = RangePartitions::Of(parent);
  if (const auto publication = FindPublicationOf(parent)) {
    throw Error(sqlstate::kFeatureNotSupported,
                "cannot restore a partition of table " + TableName(parent) + " of publication " + Quoted(*publication),
                "Subscribers would get neither the new partition nor its rows.",
                "Make the partition on each server, and move the rows with DELETE ... RETURNING and INSERT.");
  }
  const bool is_attached = partitions.Find(archive) != nullptr;
  CheckArchive(partitions, archive, is_attached);
  const auto all_rows = DemandAllRows();
  CheckRange(partitions, archive, from, to);
  if (!is_attached) CheckNoLateRows(partitions, from, to);

  const RangeKey key = partitions.key;
  const Oid schema = Pg(get_rel_namespace, parent);
  const std::string name = ChooseName(partitions, from);
  const std::string table = SqlIdentifier(ToUtf8(Pg(get_namespace_name, schema))) + "." + SqlIdentifier(name);
  const std::string range = key.Compare(">=", from) + " AND " + key.Compare("<", to);
  const std::string owner = ToUtf8(Pg(GetUserNameFromId, OpenRelation(parent, NoLock)->rd_rel->relowner, false));
  ExecuteSql(
      std::format("CREATE TABLE {} (LIKE {} INCLUDING ALL EXCLUDING IDENTITY EXCLUDING STATISTICS, CONSTRAINT {} CHECK "
                  "({} IS NOT NULL AND {})) USING heap",
                  table, QualifiedName(parent), kRestoreProof, SqlIdentifier(key.column), range));
  ExecuteSql(std::format("ALTER TABLE {} OWNER TO {}", table, SqlIdentifier(owner)));

  // Writers of the archive hold a lock on the parent, so keeping them out during the copy would keep us from the swap.
  const std::string copy = std::format("INSERT INTO {0} ({1}) SELECT {1} FROM ONLY {2} WHERE {3}", table,
                                       StoredColumns(parent), QualifiedName(archive), range);
  const std::string copied_version = NewestPointer(archive).metadata_location;
  uint64_t rows = ExecuteSql(copy);
  SwapLocks(parent, InvalidOid, archive, /*changes_bound=*/true)
      .Take(GetCurrentTimestamp() + kRestorePatienceMicros, [] {});
  if (NewestPointer(archive).metadata_location != copied_version) {
    ExecuteSql("TRUNCATE " + table);
    rows = ExecuteSql(copy);
  }
  partitions = RangePartitions::Of(parent);
  CheckRange(partitions, archive, from, to);
  if (DeleteUnseen(archive, range) != rows)
    throw InternalError("the archive did not give up as many rows as were copied");

  if (partitions.Find(archive) != nullptr) SetArchiveBound(partitions, archive, from);
  ExecuteSql(std::format("ALTER TABLE {} ATTACH PARTITION {} FOR VALUES FROM ({}) TO ({})", QualifiedName(parent),
                         table, SqlLiteral(key.Text(from)), SqlLiteral(key.Text(to))));
  ExecuteSql(std::format("ALTER TABLE {} DROP CONSTRAINT {}", table, kRestoreProof));
  RecordMove(parent, archive);
  Notice(std::format("restored partition {}: {} rows", Quoted(name), rows));
  return Pg(get_relname_relid, ToServerText(name), schema);
}

}  // namespace firn
