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

std::string FirstValue(const std::string& query) {
  const auto rows = QueryRows(query);
  return rows.empty() ? "" : rows[0][0];
}

// A foreign key's name, or empty. `side` is conrelid for one of the table's own, confrelid for one that refers to it.
std::string ForeignKeyOf(Oid table, const char* side) {
  return FirstValue(
      std::format("SELECT conname FROM pg_catalog.pg_constraint WHERE contype OPERATOR(pg_catalog.=) 'f' AND {} "
                  "OPERATOR(pg_catalog.=) '{}'",
                  side, table));
}

void CheckMayBeAttached(Oid parent) {
  const auto publication = FindPublicationOf(parent);
  if (!publication) return;
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot attach an archive to table " + TableName(parent) + " of publication " + Quoted(*publication),
              "Subscribers would miss changes to archived rows.",
              "Archive with attach => false, or take the table out of the publication.");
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

void CheckCollations(Relation parent, Relation archive) {
  const auto own = ColumnsOf(archive);
  for (const auto& [name, column] : ColumnsOf(parent)) {
    if (column->attcollation == own.at(name)->attcollation) continue;
    throw Error(sqlstate::kCollationMismatch,
                "column " + Quoted(name) + " has another collation in archive " + TableName(RelationGetRelid(archive)),
                {}, "Give it the parent's with ALTER TABLE, or archive with attach => false.");
  }
}

void CheckHasNoKeyConstraint(Oid parent) {
  std::string key = ForeignKeyOf(parent, "conrelid");
  const OpenRelation table(parent, NoLock);
  for (const Oid index : EachOid(Pg(RelationGetIndexList, table.get()))) {
    const OpenRelation opened(index, AccessShareLock);
    if (opened->rd_index->indisunique || opened->rd_index->indisexclusion) key = NameOf(opened.get());
  }
  if (key.empty()) return;
  throw Error(sqlstate::kFeatureNotSupported,
              "an attached archive cannot uphold key " + Quoted(key) + " of table " + TableName(parent),
              "A move does not carry the keys of a partitioned table over to its archive.",
              "Archive with attach => false, or drop the key from the parent and put it on each heap partition.");
}

}  // namespace

std::vector<AttrNumber> MatchColumns(Relation source, Relation archive) {
  const auto differ = [&](const std::string& name, const std::string& how) {
    return Error(sqlstate::kDatatypeMismatch,
                 std::format("column {} differs between table {} and archive {}", Quoted(name),
                             TableName(RelationGetRelid(source)), TableName(RelationGetRelid(archive))),
                 how, "Give both the same columns with ALTER TABLE.");
  };
  auto unmatched = ColumnsOf(source);
  std::vector<AttrNumber> numbers(archive->rd_att->natts);
  for (const auto& [name, column] : ColumnsOf(archive)) {
    const auto entry = unmatched.extract(name);
    if (!entry) throw differ(name, "Only the archive has it.");
    if (entry.mapped()->atttypid != column->atttypid || Describe(entry.mapped()) != Describe(column))
      throw differ(name,
                   "It is " + Describe(entry.mapped()) + " in the table, and " + Describe(column) + " in the archive.");
    numbers[column->attnum - 1] = entry.mapped()->attnum;
  }
  if (!unmatched.empty()) throw differ(unmatched.begin()->first, "The archive lacks it.");
  return numbers;
}

void CheckNotReferenced(Oid table) {
  const std::string key = ForeignKeyOf(table, "confrelid");
  if (key.empty()) return;
  throw Error(sqlstate::kFeatureNotSupported, "foreign key " + Quoted(key) + " refers to table " + TableName(table),
              "It could not refer to archived rows.",
              "Drop the foreign key, or check the rows with a trigger instead.");
}

void CheckSource(Oid leaf) {
  CheckOwner(leaf);
  if (Pg(get_rel_relam, leaf) == HEAP_TABLE_AM_OID) return;
  throw Error(sqlstate::kWrongObjectType, "partition " + TableName(leaf) + " is not a heap table", {},
              "Detach it, or move it with INSERT ... SELECT and DROP TABLE in one transaction.");
}

void CheckArchive(const RangePartitions& partitions, Oid archive, bool attaches) {
  CheckOwner(partitions.parent);
  const OpenRelation table(archive, AccessShareLock);
  if (!table || !IsIceberg(table.get())) {
    throw Error(
        sqlstate::kWrongObjectType,
        table ? TableName(archive) + " is not an Iceberg table" : "the archive does not exist", {},
        "Make the archive with CREATE TABLE name (LIKE " + QualifiedName(partitions.parent) + ") USING iceberg.");
  }
  CheckOwner(archive);
  CheckNotMaterializedView(archive);
  if (const SharedLayout layout = LayoutOf(table.get()); !layout->branch.empty() || !layout->missing_branch.empty()) {
    throw Error(sqlstate::kNotInPrerequisiteState, "cannot move partitions while firn.branch is set",
                "Everyone else would miss their rows.", "RESET firn.branch.");
  }
  if (table->rd_rel->relispartition && (partitions.ranges.empty() || partitions.ranges[0].relid != archive)) {
    throw Error(sqlstate::kNotInPrerequisiteState,
                "archive " + TableName(archive) + " is a partition, but not the oldest of table " +
                    TableName(partitions.parent),
                {}, "Detach it first.");
  }
  const OpenRelation parent(partitions.parent, NoLock);
  MatchColumns(parent.get(), table.get());
  CheckNotReferenced(partitions.parent);
  CheckChangesReachArchive(partitions.parent, archive, attaches);
  if (!attaches) return;
  CheckHasNoKeyConstraint(partitions.parent);
  CheckCollations(parent.get(), table.get());
  CheckMayBeAttached(partitions.parent);
}

}  // namespace firn
