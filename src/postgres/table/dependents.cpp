#include "postgres/table/dependents.h"

#include <algorithm>
#include <vector>

#include "common/text.h"
#include "postgres/pg/support.h"
#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

// The rows of a system catalog whose first index columns have these OIDs, as this command has left them.
template <class Row>
std::vector<Row> CatalogRows(Oid catalog, Oid index, std::initializer_list<std::pair<AttrNumber, Oid>> keys) {
  std::vector<ScanKeyData> scan_keys;
  for (const auto& [column, value] : keys) {
    Pg(ScanKeyInit, &scan_keys.emplace_back(), column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
  }
  const OpenRelation relation(catalog, AccessShareLock);
  SysScanDesc scan = Pg(systable_beginscan, relation.get(), index, true, SnapshotSelf, static_cast<int>(keys.size()),
                        scan_keys.data());
  std::vector<Row> rows;
  while (HeapTuple tuple = Pg(systable_getnext, scan)) rows.push_back(*static_cast<Row*>(GETSTRUCT(tuple)));
  Pg(systable_endscan, scan);
  return rows;
}

std::vector<FormData_pg_depend> DependentsOf(Oid catalog, Oid object) {
  return CatalogRows<FormData_pg_depend>(DependRelationId, DependReferenceIndexId,
                                         {{Anum_pg_depend_refclassid, catalog}, {Anum_pg_depend_refobjid, object}});
}

// PostgreSQL locks types with subid 0, so with 1 this conflicts with none of its locks.
void LockType(Oid type, LOCKMODE mode) { Pg(LockDatabaseObject, TypeRelationId, type, uint16{1}, mode); }

void LockStoredType(Oid type) {
  Pg(check_stack_depth);
  type = Pg(getBaseType, type);
  if (type < FirstNormalObjectId) return;
  const char kind = Pg(get_typtype, type);
  if (kind == TYPTYPE_COMPOSITE || kind == TYPTYPE_ENUM) LockType(type, ShareLock);
  if (kind == TYPTYPE_COMPOSITE) LockStoredTypes(Pg(lookup_rowtype_tupdesc_copy, type, -1));
  for (const auto inner_type : {get_element_type, get_range_subtype, get_multirange_range}) {
    if (const Oid inner = Pg(inner_type, type); OidIsValid(inner)) LockStoredType(inner);
  }
}

}  // namespace

void LockStoredTypes(TupleDesc attributes) {
  for (int i = 0; i < attributes->natts; ++i) {
    if (!TupleDescAttr(attributes, i)->attisdropped) LockStoredType(TupleDescAttr(attributes, i)->atttypid);
  }
}

std::set<Oid> IcebergTablesStoring(Oid type) {
  if (!OidIsValid(type)) return {};
  LockType(type, ExclusiveLock);
  std::set<Oid> tables;
  std::set<Oid> seen = {type, InvalidOid};
  std::vector<Oid> types = {type};
  while (!types.empty()) {
    const Oid next = types.back();
    types.pop_back();
    for (const FormData_pg_depend& user : DependentsOf(TypeRelationId, next)) {
      const bool is_column = user.classid == RelationRelationId && user.objsubid > 0;
      if (is_column && IsIceberg(user.objid)) tables.insert(user.objid);
      Oid outer = InvalidOid;  // The composite, array, domain or range type that contains `next`.
      if (is_column) outer = Pg(get_rel_type_id, user.objid);
      if (user.classid == TypeRelationId) outer = user.objid;
      if (seen.insert(outer).second) types.push_back(outer);
    }
  }
  return tables;
}

void RefuseRenamingStoredLabel(Oid type) {
  const std::set<Oid> tables = IcebergTablesStoring(type);
  if (tables.empty()) return;
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot rename a value of enum " + TypeNameOf(type) + ", which Iceberg table " +
                  Quoted(NameOf(*tables.begin())) + " stores",
              "Its files hold the labels as text.", "Add the new value, and UPDATE the rows to it.");
}

bool HasDependents(Oid catalog, Oid object, int part) {
  return std::ranges::any_of(DependentsOf(catalog, object), [&](const FormData_pg_depend& user) {
    return user.refobjsubid == part && user.deptype == DEPENDENCY_NORMAL;
  });
}

std::optional<FormData_pg_constraint> FindConstraint(Oid constraint) {
  const auto rows = CatalogRows<FormData_pg_constraint>(ConstraintRelationId, ConstraintOidIndexId,
                                                        {{Anum_pg_constraint_oid, constraint}});
  return rows.empty() ? std::nullopt : std::optional(rows[0]);
}

}  // namespace firn
