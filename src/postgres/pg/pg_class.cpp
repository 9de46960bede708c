#include "postgres/pg/pg_class.h"

#include "postgres/pg/support.h"

namespace firn {
namespace {

void SetColumn(Oid catalog_id, HeapTuple tuple, int column, std::optional<Datum> value) {
  if (tuple == nullptr) throw InternalError("cache lookup failed for an Iceberg table");
  const OpenRelation catalog(catalog_id, RowExclusiveLock);
  Datum datum = value.value_or(0);
  bool is_null = !value;
  Pg([&] {
    CatalogTupleUpdate(catalog.get(), &tuple->t_self,
                       heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog.get()), 1, &column, &datum, &is_null));
    CommandCounterIncrement();
  });
}

}  // namespace

void SetPgClassColumn(Oid relid, int column, std::optional<Datum> value) {
  SetColumn(RelationRelationId, Pg([&] { return SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid)); }), column,
            value);
}

bool MayHaveChangedSince(Oid relid, Snapshot snapshot) {
  return Pg([&] {
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
    if (tuple == nullptr) return false;
    const TransactionId changer = HeapTupleHeaderGetXmin(tuple->t_data);
    ReleaseSysCache(tuple);
    return TransactionIdFollowsOrEquals(changer, snapshot->xmin);
  });
}

FormData_pg_class StoredClassOf(Oid relid) {
  const OpenRelation catalog(RelationRelationId, AccessShareLock);
  return Pg([&] {
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
    SysScanDesc scan = systable_beginscan(catalog.get(), ClassOidIndexId, true, nullptr, 1, &key);
    HeapTuple tuple = systable_getnext(scan);
    if (tuple == nullptr) elog(ERROR, "cache lookup failed for relation %u", relid);
    FormData_pg_class row{};
    std::memcpy(&row, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
    systable_endscan(scan);
    return row;
  });
}

void SetColumnTypmod(Oid relid, AttrNumber attnum, int32 typmod) {
  SetColumn(AttributeRelationId, Pg(SearchSysCacheCopyAttNum, relid, attnum), Anum_pg_attribute_atttypmod,
            Int32GetDatum(typmod));
}

}  // namespace firn
