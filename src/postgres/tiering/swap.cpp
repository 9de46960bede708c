#include "postgres/tiering/swap.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/catalog/records.h"
#include "postgres/pg/sql.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/refs.h"
#include "postgres/tiering/all_rows.h"
#include "postgres/tiering/common_owner.h"

extern "C" {
#include "catalog/heap.h"
}

namespace firn {
namespace {

constexpr char kProof[] = "firn_archive_bound";

// With it, ATTACH PARTITION reads no row. Branches have rows that nobody has looked at, so they get no proof.
bool ProveBound(const RangeKey& key, Oid archive, int64_t to) {
  if (std::ranges::any_of(RefsOf(NewestPointer(archive).metadata_location), &TableRef::is_branch)) return false;
  const auto* statement = reinterpret_cast<AlterTableStmt*>(
      ParseSql(std::format("ALTER TABLE t ADD CONSTRAINT {} CHECK ({} IS NOT NULL AND {} AND {})", kProof,
                           SqlIdentifier(key.column), key.Compare(">=", key.Least()), key.Compare("<", to)))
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

void AttachArchive(Oid parent, Oid archive, int64_t to) {
  const RangePartitions partitions = RangePartitions::Of(parent);
  // A bound is checked against the key's domain, if it has one.
  if (partitions.Find(archive) != nullptr) return AsOwner(parent, [&] { SetArchiveBound(partitions, archive, to); });
  const RangeKey& key = partitions.key;
  AsCommonOwner(parent, archive, [&] {
    CheckDefaultPartitionsOwner(partitions);
    CheckArchiveEndsBy(key, archive, to);
    CopyChecks(parent, archive, /*valid_only=*/false);  // Moved rows need not pass those that are NOT VALID.
    const bool is_proven = ProveBound(key, archive, to);
    ExecuteSql(std::format("ALTER TABLE {} ATTACH PARTITION {} FOR VALUES FROM ({}) TO ({})", QualifiedName(parent),
                           QualifiedName(archive), SqlLiteral(key.Text(key.Least())), SqlLiteral(key.Text(to))));
    if (is_proven) ExecuteSql(std::format("ALTER TABLE {} DROP CONSTRAINT {}", QualifiedName(archive), kProof));
  });
}

}  // namespace firn
