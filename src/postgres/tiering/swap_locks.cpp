#include "postgres/tiering/swap_locks.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/tiering/giving_way.h"
#include "postgres/tiering/range_partitions.h"
#include "postgres/tiering/references.h"

extern "C" {
#include "catalog/partition.h"
}

namespace firn {
namespace {

// Besides the tables that it drops, DROP TABLE locks their TOAST tables, and each table on which one of their foreign
// keys has triggers. DropReferencesTo locks the tables that refer to them.
std::vector<Oid> LockedByDropOf(const std::vector<Oid>& tree) {
  std::vector<std::string> ids;
  std::ranges::transform(tree, std::back_inserter(ids), [](Oid member) { return std::to_string(member); });
  const std::string query = std::format(
      "SELECT reltoastrelid FROM pg_catalog.pg_class WHERE oid {0} UNION "
      "SELECT tgrelid FROM pg_catalog.pg_trigger WHERE tgconstrrelid {0}",
      "OPERATOR(pg_catalog.=) ANY ('{" + Join(ids, ",") + "}')");
  std::vector<Oid> tables = tree;
  for (const auto& row : QueryRows(query)) tables.push_back(atooid(row[0].c_str()));
  for (const Oid member : tree) std::ranges::copy(TablesReferringTo(member), std::back_inserter(tables));
  std::erase(tables, InvalidOid);
  return tables;
}

}  // namespace

SwapLocks::SwapLocks(Oid parent, Oid partition, Oid archive, bool locks_archive)
    : parent_(parent), archive_(archive), tables_{parent} {
  if (const Oid rest = Pg(get_default_partition_oid, parent); OidIsValid(rest)) {
    const auto tree = EachOid(Pg(find_all_inheritors, rest, NoLock, static_cast<List**>(nullptr)));
    tables_.insert(tables_.end(), tree.begin(), tree.end());
  }
  if (OidIsValid(partition)) std::ranges::copy(LockedByDropOf(TreeOf(partition, NoLock)), std::back_inserter(tables_));
  if (locks_archive) tables_.push_back(archive);
}

void SwapLocks::Add(Oid table, bool stays_readable) {
  if (!stays_readable) std::erase(readable_, table);
  if (std::ranges::count(tables_, table) > 0) return;
  tables_.push_back(table);
  if (stays_readable) readable_.push_back(table);
}

void SwapLocks::AddKeyTables() {
  for (const Oid owner : {parent_, archive_}) {
    for (const ForeignKey& key : ForeignKeysOf(owner)) {
      for (const Oid table : EachOid(Pg(find_all_inheritors, key.referenced, NoLock, static_cast<List**>(nullptr))))
        Add(table, /*stays_readable=*/owner == parent_);
    }
  }
  for (const Oid table : TablesReferringTo(parent_)) Add(table, /*stays_readable=*/true);
}

bool SwapLocks::TryFor(int longest) const {
  Pg(XLogFlush, XactLastRecEnd);  // Otherwise the commit would flush the copy's WAL while it holds the locks.
  CancelAutovacuumOf(tables_);
  const int milliseconds = TimeoutBeforeNextDeadlockCheck(longest);
  const TimestampTz end = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
  // lock_timeout applies to each lock separately, but the limit is for all of them together.
  const auto set_timeout_to_time_left = [&] {
    LockTimeout = std::max(1, static_cast<int>(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end)));
  };
  return LockWithin(milliseconds, [&] {
    for (const Oid table : tables_) {
      Pg(LockRelationOid, table,
         std::ranges::count(readable_, table) > 0 ? ShareRowExclusiveLock : AccessExclusiveLock);
      set_timeout_to_time_left();
    }
    // The default partition may have gained partitions of its own since `tables_` was listed.
    TreeOf(Pg(get_default_partition_oid, parent_), AccessExclusiveLock);
    LockForCommit(archive_);
  });
}

void SwapLocks::Take(TimestampTz deadline, const std::function<void()>& meanwhile) const {
  if (TryLocksUntil(deadline, [this](int wait) { return TryFor(wait); }, meanwhile)) return;
  throw Error(
      sqlstate::kLockNotAvailable, "could not lock table " + TableName(parent_) + " to swap a partition",
      "Other transactions kept using it, or a table that a foreign key links it to. The partition is still in place.",
      "End the long transactions, or raise give_up_after.");
}

}  // namespace firn
