#include "postgres/table/iceberg_table.h"

#include "common/text.h"
#include "postgres/pg/support.h"

namespace firn {
namespace {

// get_rel_relam raises an error for a relation that is gone, and callers need hold no lock. Call it through Pg.
Oid AccessMethodOf(Oid relid) {
  HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
  if (tuple == nullptr) return InvalidOid;
  const auto* row = static_cast<Form_pg_class>(GETSTRUCT(tuple));
  const Oid method = row->relkind == RELKIND_PARTITIONED_TABLE ? InvalidOid : row->relam;
  ReleaseSysCache(tuple);
  return method;
}

// Call it through Pg.
bool HasOurHandler(Oid access_method) {
  HeapTuple tuple = SearchSysCache1(AMOID, ObjectIdGetDatum(access_method));
  if (tuple == nullptr) return false;
  const FormData_pg_am method = *static_cast<Form_pg_am>(GETSTRUCT(tuple));
  ReleaseSysCache(tuple);
  if (method.amtype != AMTYPE_TABLE) return false;
  const TableAmRoutine* routine = GetTableAmRoutine(method.amhandler);  // Our handler sets iceberg_routine.
  return routine == iceberg_routine;
}

}  // namespace

bool IsIcebergAccessMethod(Oid access_method) {
  if (!OidIsValid(access_method) || access_method == HEAP_TABLE_AM_OID) return false;
  // Each statement asks several times, and to find out means calling the handler.
  static Oid known = [] {
    CacheRegisterSyscacheCallback(AMOID, [](Datum, int, uint32) { known = InvalidOid; }, 0);
    return InvalidOid;
  }();
  if (access_method != known && Pg(HasOurHandler, access_method)) known = access_method;
  return access_method == known;
}

bool IsIceberg(Relation relation) { return HasMetIceberg() && relation->rd_tableam == iceberg_routine; }

bool IsIceberg(Oid relid) { return OidIsValid(relid) && IsIcebergAccessMethod(Pg(AccessMethodOf, relid)); }

bool NamesIcebergTable(const RangeVar* name) { return name != nullptr && IsIceberg(FindRelation(name)); }

void LockIcebergTable(Oid relid, LOCKMODE lock) {
  const OpenRelation table(relid, lock);
  if (!table) throw Error(sqlstate::kUndefinedTable, std::format("relation with OID {} does not exist", relid));
  if (IsIceberg(table.get())) return;
  throw Error(sqlstate::kWrongObjectType, TableName(RelationGetRelid(table.get())) + " is not an Iceberg table", {},
              "Give a table that was made with USING iceberg, or tiered with firn.add_archive_policy.");
}

bool IsPublished(Relation table) {
  if (is_moving_rows) return false;
  PublicationDesc built;
  if (table->rd_pubdesc == nullptr) Pg(RelationBuildPublicationDesc, table, &built);
  const PublicationActions& sent = (table->rd_pubdesc != nullptr ? *table->rd_pubdesc : built).pubactions;
  return sent.pubinsert || sent.pubupdate || sent.pubdelete || sent.pubtruncate;
}

void RefuseTableSample() {
  throw Error(sqlstate::kFeatureNotSupported, "TABLESAMPLE is not supported on Iceberg tables", {},
              "Filter with WHERE random() < fraction instead.");
}

}  // namespace firn
