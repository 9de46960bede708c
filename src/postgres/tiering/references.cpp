#include "postgres/tiering/references.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/table/dependents.h"
#include "postgres/table/layout.h"
#include "postgres/transaction/transaction.h"

extern "C" {
#include "catalog/dependency.h"
}

namespace firn {
namespace {

// `side` is conrelid for the table's own, and confrelid for those that refer to it.
std::vector<FormData_pg_constraint> ForeignKeyRows(const char* side, Oid table) {
  std::vector<FormData_pg_constraint> found;
  for (const auto& row :
       QueryRows(std::format("SELECT oid FROM pg_catalog.pg_constraint WHERE contype "
                             "OPERATOR(pg_catalog.=) 'f' AND {} OPERATOR(pg_catalog.=) '{}' ORDER BY 1",
                             side, table))) {
    if (const auto key = FindConstraint(atooid(row[0].c_str()))) found.push_back(*key);
  }
  return found;
}

std::optional<FormData_pg_constraint> ParentOf(const FormData_pg_constraint& key) {
  return OidIsValid(key.conparentid) ? FindConstraint(key.conparentid) : std::nullopt;
}

// Whether it is the part of a foreign key that stands for one partition of the referenced table.
bool IsForReferencedPartition(const FormData_pg_constraint& key) {
  const auto parent = ParentOf(key);
  return parent && parent->conrelid == key.conrelid;
}

// By the name that its user gave it.
std::string DescribeForeignKey(FormData_pg_constraint key) {
  while (const auto parent = ParentOf(key)) key = *parent;
  return "foreign key " + Quoted(ToUtf8(NameStr(key.conname))) + " of table " + TableName(key.conrelid);
}

bool AnyImplies(const std::vector<ForeignKey>& keys, const ForeignKey& wanted) {
  return std::ranges::any_of(keys, [&](const ForeignKey& key) { return key.Implies(wanted); });
}

// Errors name a partition's own constraint, so it takes the parent's name if that is free.
void AddNotValid(Oid table, const ForeignKey& key) {
  const bool is_taken = Pg(ConstraintNameIsUsed, CONSTRAINT_RELATION, table, ToServerText(key.name));
  ExecuteSql(std::format("ALTER TABLE {} ADD {} {} NOT VALID", QualifiedName(table),
                         is_taken ? "" : "CONSTRAINT " + SqlIdentifier(key.name), key.definition));
}

// Takes from `own` the counterpart of `key`. ATTACH PARTITION needs one for each key, even if two are alike.
std::optional<ForeignKey> TakeCounterpart(std::vector<ForeignKey>& own, const ForeignKey& key) {
  const auto found = std::ranges::find(own, key.definition, &ForeignKey::definition);
  if (found == own.end()) return std::nullopt;
  ForeignKey taken = std::move(*found);
  own.erase(found);
  return taken;
}

void MarkValid(Oid constraint) {
  const OpenRelation catalog(ConstraintRelationId, RowExclusiveLock);
  Pg([&] {
    HeapTuple row = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));
    if (row == nullptr) elog(ERROR, "cache lookup failed for constraint %u", constraint);
    static_cast<Form_pg_constraint>(GETSTRUCT(row))->convalidated = true;
    CatalogTupleUpdate(catalog.get(), &row->t_self, row);
    CommandCounterIncrement();
  });
}

}  // namespace

std::vector<ForeignKey> ForeignKeysOf(Oid table) {
  constexpr std::string_view kNotValid = " NOT VALID";
  std::vector<ForeignKey> keys;
  for (const FormData_pg_constraint& key : ForeignKeyRows("conrelid", table)) {
    if (IsForReferencedPartition(key)) continue;
    std::string definition =
        TextOf(Pg([&] { return DirectFunctionCall1(pg_get_constraintdef, ObjectIdGetDatum(key.oid)); }));
    if (definition.ends_with(kNotValid)) definition.resize(definition.size() - kNotValid.size());
    keys.push_back({key.oid, key.confrelid, ToUtf8(NameStr(key.conname)), std::move(definition), key.convalidated});
  }
  return keys;
}

std::vector<Oid> TablesReferringTo(Oid table) {
  std::vector<Oid> tables;
  for (const FormData_pg_constraint& key : ForeignKeyRows("confrelid", table)) {
    // The partitions of a referring table have copies of its key, which no move touches.
    if (!OidIsValid(key.conparentid) || IsForReferencedPartition(key)) tables.push_back(key.conrelid);
  }
  return tables;
}

void CheckNotReferenced(Oid table) {
  const auto keys = ForeignKeyRows("confrelid", table);
  if (keys.empty()) return;
  throw Error(sqlstate::kFeatureNotSupported, DescribeForeignKey(keys[0]) + " refers to table " + TableName(table),
              "It could not refer to rows in a separate archive.", "Archive with attach => true.");
}

void CheckNotReferencedByName(Oid table) {
  for (const FormData_pg_constraint& key : ForeignKeyRows("confrelid", table)) {
    if (OidIsValid(key.conparentid)) continue;
    throw Error(sqlstate::kFeatureNotSupported, DescribeForeignKey(key) + " refers to table " + TableName(table),
                "It could not follow the rows that move out of that table.",
                "Make the foreign key refer to the partitioned table as a whole, or drop it.");
  }
}

void CheckSatisfiesForeignKeys(Oid source, Oid archive) {
  const std::vector<ForeignKey> satisfied = ForeignKeysOf(source);
  for (const ForeignKey& key : ForeignKeysOf(archive)) {
    if (AnyImplies(satisfied, key)) continue;
    throw Error(sqlstate::kFeatureNotSupported,
                "cannot move rows to table " + TableName(archive) + " because of foreign key " + Quoted(key.name),
                "A move checks no foreign key, and the rows to move are not known to satisfy this one.",
                "Give the partitioned table the same foreign key, validated, or drop it from the archive.");
  }
}

std::vector<ForeignKey> MissingForeignKeys(Oid parent, Oid archive) {
  std::vector<ForeignKey> own = ForeignKeysOf(archive);
  std::vector<ForeignKey> missing;
  for (const ForeignKey& key : ForeignKeysOf(parent)) {
    if (TakeCounterpart(own, key)) continue;
    if (key.referenced != parent || !FindRefWithRows(*LayoutOf(OpenRelation(archive, AccessShareLock).get()), true))
      missing.push_back(key);
  }
  return missing;
}

void CheckMayCopy(const std::vector<ForeignKey>& keys) {
  for (const ForeignKey& key : keys) {
    if (HasPrivilege(key.referenced, ACL_REFERENCES) ||
        Pg(pg_attribute_aclcheck_all, key.referenced, GetUserId(), AclMode{ACL_REFERENCES}, ACLMASK_ANY) == ACLCHECK_OK)
      continue;
    const std::string role = SqlIdentifier(ToUtf8(Pg(GetUserNameFromId, GetUserId(), false)));
    throw Error(sqlstate::kInsufficientPrivilege, "permission denied to copy foreign key " + Quoted(key.name),
                "The table that gets the rows needs a copy of it.",
                "GRANT REFERENCES ON " + QualifiedName(key.referenced) + " TO " + role + ".");
  }
}

void CopyForeignKeys(Oid parent, Oid archive) {
  for (const ForeignKey& key : MissingForeignKeys(parent, archive)) AddNotValid(archive, key);
}

std::vector<ForeignKey> ForeignKeysToValidate(Oid parent, Oid table) {
  std::vector<ForeignKey> own = ForeignKeysOf(table);
  std::vector<ForeignKey> keys;
  for (const ForeignKey& key : ForeignKeysOf(parent)) {
    if (const auto copy = TakeCounterpart(own, key); copy && !copy->Implies(key)) keys.push_back(*copy);
  }
  return keys;
}

void ValidateForeignKey(Oid archive, const ForeignKey& key) {
  try {
    ExecuteSql(std::format("ALTER TABLE {} VALIDATE CONSTRAINT {}", QualifiedName(archive), SqlIdentifier(key.name)));
  } catch (const PostgresError& error) {
    if (error.data->sqlerrcode != ERRCODE_FOREIGN_KEY_VIOLATION) throw;
    Error violation = CaughtError();
    violation.hint = "Correct the archive's rows. Or archive with attach => false, and drop this constraint from it.";
    throw Error(std::move(violation));
  }
}

std::vector<ForeignKey> SharedForeignKeys(Oid parent, Oid archive) {
  const std::vector<ForeignKey> satisfied = ForeignKeysOf(archive);
  std::vector<ForeignKey> keys = ForeignKeysOf(parent);
  std::erase_if(keys, [&](const ForeignKey& key) { return !AnyImplies(satisfied, key); });
  return keys;
}

void CarryOverForeignKeys(Oid parent, Oid archive, Oid restored) {
  const std::vector<ForeignKey> satisfied = SharedForeignKeys(parent, archive);
  for (const ForeignKey& key : satisfied) AddNotValid(restored, key);
  for (const ForeignKey& key : ForeignKeysToValidate(parent, restored)) {
    if (AnyImplies(satisfied, {.definition = key.definition, .is_valid = true})) MarkValid(key.id);
  }
}

void DropReferencesTo(Oid partition) {
  for (const FormData_pg_constraint& key : ForeignKeyRows("confrelid", partition)) {
    if (!OidIsValid(key.conparentid) || !FindConstraint(key.oid)) continue;
    // As a part of its parent, it could only be dropped with that. Those for sub-partitions are parts of it, and go
    // too.
    Pg(ConstraintSetParentConstraint, key.oid, Oid{InvalidOid}, Oid{InvalidOid});
    Pg(deleteDependencyRecordsForClass, Oid{ConstraintRelationId}, key.oid, Oid{ConstraintRelationId},
       char{DEPENDENCY_INTERNAL});
    Pg(CommandCounterIncrement);
    const ObjectAddress address{ConstraintRelationId, key.oid, 0};
    Pg(performDeletion, &address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
    Pg(CommandCounterIncrement);
  }
}

}  // namespace firn
