#include "postgres/tiering/attach_archive.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/catalog/records.h"
#include "postgres/pg/sql.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/refs.h"
#include "postgres/tiering/common_owner.h"
#include "postgres/tiering/published.h"

extern "C" {
#include "catalog/heap.h"
}

namespace firn {
namespace {

constexpr char kArchiveBoundConstraint[] = "firn_archive_bound";

// ATTACH PARTITION skips its scan if a CHECK constraint implies the bound. This adds one without validating it, since
// CheckArchiveEndsBy has checked the rows. But that read only main, so if the archive has other branches, this adds
// none and returns false.
bool AddBoundConstraint(const RangeKey& key, Oid archive, int64_t to) {
  if (std::ranges::any_of(RefsOf(NewestPointer(archive).metadata_location), &TableRef::is_branch)) return false;
  const auto* statement = reinterpret_cast<AlterTableStmt*>(
      ParseSql(std::format("ALTER TABLE t ADD CONSTRAINT {} CHECK ({} IS NOT NULL AND {} AND {})",
                           kArchiveBoundConstraint, SqlIdentifier(key.column), key.Compare(">=", key.Least()),
                           key.Compare("<", to)))
          ->stmt);
  const OpenRelation table(archive, NoLock);
  Pg([&] {
    List* constraint = lappend(NIL, static_cast<AlterTableCmd*>(linitial(statement->cmds))->def);
    AddRelationNewConstraints(table.get(), NIL, constraint, false, true, true, nullptr);
    CommandCounterIncrement();
  });
  return true;
}

void CopyChecks(Oid parent, Oid archive, bool valid_only) {
  const std::string query = std::format(
      "SELECT conname, pg_catalog.pg_get_constraintdef(oid) FROM pg_catalog.pg_constraint "
      "WHERE contype OPERATOR(pg_catalog.=) 'c' AND conrelid OPERATOR(pg_catalog.=) '{}' AND (convalidated OR {})",
      parent, !valid_only);
  for (const auto& check : QueryRows(query)) {
    if (OidIsValid(Pg(get_relation_constraint_oid, archive, ToServerText(check[0]), true))) continue;
    ExecuteSql(
        std::format("ALTER TABLE {} ADD CONSTRAINT {} {}", QualifiedName(archive), SqlIdentifier(check[0]), check[1]));
  }
}

}  // namespace

void CopyValidChecks(Oid parent, Oid archive) { CopyChecks(parent, archive, /*valid_only=*/true); }

void CheckArchiveEndsBy(const RangeKey& key, Oid archive, int64_t to) {
  const auto all_rows = DemandAllRows();
  if (QueryRows(std::format("SELECT FROM ONLY {} WHERE {} IS NULL OR {} LIMIT 1", QualifiedName(archive),
                            SqlIdentifier(key.column), key.Compare(">=", to)))
          .empty())
    return;
  throw Error(sqlstate::kCheckViolation,
              std::format("archive {} has rows whose {} is not before {}", TableName(archive), Quoted(key.column),
                          key.Text(to)),
              "It cannot be the partition for the time before that.",
              "Move those rows to the parent, or archive with attach => false.");
}

bool HasRowsBetween(const RangeKey& key, Oid archive, int64_t from, int64_t to) {
  const auto all_rows = DemandAllRows();
  return !QueryRows(std::format("SELECT FROM ONLY {} WHERE {} AND {} LIMIT 1", QualifiedName(archive),
                                key.Compare(">=", from), key.Compare("<", to)))
              .empty();
}

void AttachArchive(Oid parent, Oid archive, int64_t to) {
  const RangePartitions partitions = RangePartitions::Of(parent);
  if (partitions.Find(archive) != nullptr) {
    // If the partition column's type is a domain, the bound is checked by constraints that may call functions.
    AsOwner(parent, [&] { SetArchiveBound(partitions, archive, to); });
    return;
  }
  const RangeKey& key = partitions.key;
  AsCommonOwner(parent, archive, [&] {
    CheckDefaultPartitionsOwner(partitions);
    CheckArchiveEndsBy(key, archive, to);
    // NOT VALID constraints are added only now, after the copy, because the moved rows need not satisfy them.
    CopyChecks(parent, archive, /*valid_only=*/false);
    const bool has_constraint = AddBoundConstraint(key, archive, to);
    ExecuteSql(std::format("ALTER TABLE {} ATTACH PARTITION {} FOR VALUES FROM ({}) TO ({})", QualifiedName(parent),
                           QualifiedName(archive), SqlLiteral(key.Text(key.Least())), SqlLiteral(key.Text(to))));
    CopyReplicaIdentity(parent, archive);
    if (has_constraint)
      ExecuteSql(std::format("ALTER TABLE {} DROP CONSTRAINT {}", QualifiedName(archive), kArchiveBoundConstraint));
  });
}

}  // namespace firn
