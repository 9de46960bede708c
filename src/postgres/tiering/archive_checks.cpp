#include "postgres/tiering/archive_checks.h"

#include <map>

#include "common/text.h"
#include "postgres/ddl/materialized_views.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/replication/publications.h"
#include "postgres/replication/subscriptions.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/layout.h"
#include "postgres/tiering/published.h"
#include "postgres/tiering/references.h"

namespace firn {
namespace {

std::map<std::string, const FormData_pg_attribute*> ColumnsOf(Relation table) {
  std::map<std::string, const FormData_pg_attribute*> columns;
  for (int i = 0; i < table->rd_att->natts; ++i) {
    const FormData_pg_attribute* column = TupleDescAttr(table->rd_att, i);
    if (!column->attisdropped) columns[NameOf(*column)] = column;
  }
  return columns;
}

std::string Describe(const FormData_pg_attribute* column) {
  return TypeNameOf(column->atttypid, column->atttypmod) +
         (column->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL ? " (virtual)" : "");
}

// On a subscriber, the publisher goes on sending changes to rows that have been archived here. The apply worker finds
// those rows only if it writes through the parent, and the archive is attached to that.
void CheckChangesReachArchive(Oid parent, Oid archive, bool attaches) {
  const auto refuse = [&](const std::string& subscription, const char* detail, const char* hint) {
    throw Error(sqlstate::kFeatureNotSupported,
                "cannot move rows of table " + TableName(parent) + " under subscription " + Quoted(subscription),
                detail, hint);
  };
  List* partitions = list_delete_first(Pg(find_all_inheritors, parent, NoLock, static_cast<List**>(nullptr)));
  if (const auto subscription = FindSubscriptionOf(list_delete_oid(partitions, archive))) {
    refuse(*subscription, "It writes to the partitions by name, and would stop at a change to one that is gone.",
           "Publish the table WITH (publish_via_partition_root), and refresh the subscription.");
  }
  if (attaches) return;
  if (const auto subscription = FindSubscriptionOf(WithAncestors(parent)))
    refuse(*subscription, "It would not find them in a separate archive.", "Archive with attach => true.");
}

// What ATTACH PARTITION requires of a column, beyond its type.
void CheckColumnMayBeAttached(const FormData_pg_attribute& parents, const FormData_pg_attribute& own) {
  const std::string name = Quoted(NameOf(own));
  const std::string archive = TableName(own.attrelid);
  if (parents.attcollation != own.attcollation) {
    throw Error(sqlstate::kCollationMismatch, "column " + name + " has another collation in archive " + archive, {},
                "Give it the parent's with ALTER TABLE, or archive with attach => false.");
  }
  if (parents.attnotnull && !own.attnotnull) {
    throw Error(sqlstate::kDatatypeMismatch, "column " + name + " must be NOT NULL in archive " + archive, {},
                "Use ALTER TABLE ... SET NOT NULL, or archive with attach => false.");
  }
}

void CheckIsNoExclusion(Oid parent, Oid index) {
  if (const OpenRelation opened(index, AccessShareLock); !opened || !opened->rd_index->indisexclusion) return;
  throw Error(
      sqlstate::kFeatureNotSupported,
      "an attached archive cannot uphold exclusion constraint " + Quoted(NameOf(index)) + " of table " +
          TableName(parent),
      "Iceberg tables cannot have exclusion constraints.",
      "Archive with attach => false, or drop the constraint from the parent and put it on each heap partition.");
}

// One for each column that differs in name or type.
std::vector<Error> ColumnDifferences(Relation source, Relation archive) {
  std::vector<Error> found;
  const auto differ = [&](const std::string& name, const std::string& how) {
    found.emplace_back(sqlstate::kDatatypeMismatch,
                       std::format("column {} differs between table {} and archive {}", Quoted(name),
                                   TableName(RelationGetRelid(source)), TableName(RelationGetRelid(archive))),
                       how, "Give both the same columns with ALTER TABLE.");
  };
  auto unmatched = ColumnsOf(source);
  for (const auto& [name, column] : ColumnsOf(archive)) {
    const auto entry = unmatched.extract(name);
    if (!entry) {
      differ(name, "Only the archive has it.");
    } else if (entry.mapped()->atttypid != column->atttypid || Describe(entry.mapped()) != Describe(column)) {
      differ(name, "It is " + Describe(entry.mapped()) + " in the table, and " + Describe(column) + " in the archive.");
    }
  }
  for (const auto& [name, column] : unmatched) differ(name, "The archive lacks it.");
  return found;
}

void CheckIsArchive(Oid parent, Oid archive) {
  const OpenRelation table(archive, AccessShareLock);
  if (!table || !IsIceberg(table.get())) {
    throw Error(sqlstate::kWrongObjectType,
                table ? TableName(archive) + " is not an Iceberg table" : "the archive does not exist", {},
                "Make the archive with CREATE TABLE name (LIKE " + QualifiedName(parent) + ") USING iceberg.");
  }
  CheckOwner(archive);
  CheckNotMaterializedView(archive);
}

void CheckIsOnMain(Relation archive) {
  if (const SharedLayout layout = LayoutOf(archive); layout->branch.empty() && layout->missing_branch.empty()) return;
  throw Error(sqlstate::kNotInPrerequisiteState, "cannot move partitions while firn.branch is set",
              "Everyone else would miss their rows.", "RESET firn.branch.");
}

void CheckIsOldestOrSeparate(const RangePartitions& partitions, Oid archive) {
  if (!Pg(get_rel_relispartition, archive) || (!partitions.ranges.empty() && partitions.ranges[0].relid == archive))
    return;
  throw Error(
      sqlstate::kNotInPrerequisiteState,
      "archive " + TableName(archive) + " is a partition, but not the oldest of table " + TableName(partitions.parent),
      {}, "Detach it first.");
}

}  // namespace

std::vector<AttrNumber> MatchColumns(Relation source, Relation archive) {
  if (const auto differences = ColumnDifferences(source, archive); !differences.empty()) throw Error(differences[0]);
  const auto sources = ColumnsOf(source);
  std::vector<AttrNumber> numbers(archive->rd_att->natts);
  for (const auto& [name, column] : ColumnsOf(archive)) numbers[column->attnum - 1] = sources.at(name)->attnum;
  return numbers;
}

void CheckSource(Oid leaf) {
  CheckOwner(leaf);
  if (Pg(get_rel_relam, leaf) == HEAP_TABLE_AM_OID) return;
  throw Error(sqlstate::kWrongObjectType, "partition " + TableName(leaf) + " is not a heap table", {},
              "Detach it, or move it with INSERT ... SELECT and DROP TABLE in one transaction.");
}

bool FindArchiveObstacles(const RangePartitions& partitions, Oid archive, MoveKind kind, Obstacles& obstacles) {
  CheckOwner(partitions.parent);
  const OpenRelation parent(partitions.parent, NoLock);
  const bool attaches = kind == MoveKind::kAttached;
  bool is_archive = false;
  obstacles.Check([&] {
    CheckIsArchive(partitions.parent, archive);
    is_archive = true;
  });
  const OpenRelation table(is_archive ? archive : InvalidOid, NoLock);
  std::vector<Error> differences;
  if (table) {
    obstacles.Check([&] { CheckIsOnMain(table.get()); });
    obstacles.Check([&] { CheckIsOldestOrSeparate(partitions, archive); });
    differences = ColumnDifferences(parent.get(), table.get());
    for (const Error& difference : differences) obstacles.Check([&] { throw Error(difference); });
  }
  if (kind == MoveKind::kToSeparate) obstacles.Check([&] { CheckNotReferenced(partitions.parent); });
  obstacles.Check([&] { CheckChangesReachArchive(partitions.parent, archive, attaches); });
  if (attaches) {
    for (const Oid index : EachOid(Pg(RelationGetIndexList, parent.get())))
      obstacles.Check([&] { CheckIsNoExclusion(partitions.parent, index); });
    const auto parents = ColumnsOf(parent.get());
    for (const auto& own : table ? ColumnsOf(table.get()) : decltype(parents){}) {
      const auto found = parents.find(own.first);
      if (found != parents.end() && found->second->atttypid == own.second->atttypid)
        obstacles.Check([&] { CheckColumnMayBeAttached(*found->second, *own.second); });
    }
  }
  if (table) obstacles.Check([&] { CheckMoveIsUnseen(partitions.parent, archive, attaches); });
  return is_archive && differences.empty();
}

void CheckArchive(const RangePartitions& partitions, Oid archive, MoveKind kind) {
  Obstacles obstacles;
  FindArchiveObstacles(partitions, archive, kind, obstacles);
  obstacles.ThrowIfAny();
}

void FindPartitionObstacles(Oid partition, Oid archive, Obstacles& obstacles) {
  for (const Oid leaf : LeavesOf(partition, AccessShareLock)) {
    obstacles.Check([&] { CheckSource(leaf); });
    obstacles.Check([&] { CheckSatisfiesForeignKeys(leaf, archive); });
  }
  for (const Oid member : TreeOf(partition, NoLock)) obstacles.Check([&] { CheckNotReferencedByName(member); });
}

}  // namespace firn
