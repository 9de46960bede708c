#include "postgres/table/access_method.h"

#include "common/text.h"
#include "postgres/bridge/support.h"
#include "postgres/replication/apply_worker.h"
#include "postgres/table/placeholder_indexes.h"
#include "postgres/versions/tables.h"

namespace firn {
namespace {

[[noreturn]] void RefuseParallelScan() {
  throw Error(sqlstate::kFeatureNotSupported, "Iceberg tables cannot be scanned by parallel workers");
}

[[noreturn]] void RefuseTidRange() {
  throw Error(sqlstate::kFeatureNotSupported, "Iceberg tables cannot be scanned by a range of ctid");
}

// Makes `callback`, whatever its signature, call `Refusal`.
template <void (*Refusal)(), class Result, class... Arguments>
void Refuse(Result (*&callback)(Arguments...)) {
  callback = [](Arguments...) -> Result {
    Enter(Refusal);
    pg_unreachable();
  };
}

TableAmRoutine MakeRoutine() {
  TableAmRoutine routine{T_TableAmRoutine};
  AddScanCallbacks(routine);
  AddRowCallbacks(routine);
  AddStorageCallbacks(routine);
  AddPlaceholderCallbacks(routine);
  AddApplyCallbacks(routine);

  // The planner and the DDL hooks keep statements away from all of these.
  Refuse<RefuseTidRange>(routine.scan_set_tidrange);
  Refuse<RefuseTidRange>(routine.scan_getnextslot_tidrange);
  Refuse<RefuseParallelScan>(routine.parallelscan_estimate);
  Refuse<RefuseParallelScan>(routine.parallelscan_initialize);
  Refuse<RefuseParallelScan>(routine.parallelscan_reinitialize);
  Refuse<RefuseIndex>(routine.index_delete_tuples);
  ForEachBitmapCallback(routine, [](auto& callback) { Refuse<RefuseIndex>(callback); });
  Refuse<RefuseTableSample>(routine.scan_sample_next_block);
  Refuse<RefuseTableSample>(routine.scan_sample_next_tuple);
  return routine;
}

const TableAmRoutine* Routine() {
  static const TableAmRoutine routine = MakeRoutine();
  return &routine;
}

// get_rel_relam raises an error for a relation that is gone, and callers need hold no lock. Call it through Pg.
Oid AccessMethodOf(Oid relid) {
  HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
  if (tuple == nullptr) return InvalidOid;
  const auto* row = static_cast<Form_pg_class>(GETSTRUCT(tuple));
  const Oid method = row->relkind == RELKIND_PARTITIONED_TABLE ? InvalidOid : row->relam;
  ReleaseSysCache(tuple);
  return method;
}

}  // namespace

bool IsIcebergAccessMethod(Oid access_method) {
  if (!OidIsValid(access_method) || access_method == HEAP_TABLE_AM_OID) return false;
  return Pg([&] {
    HeapTuple tuple = SearchSysCache1(AMOID, ObjectIdGetDatum(access_method));
    if (tuple == nullptr) return false;
    const FormData_pg_am method = *static_cast<Form_pg_am>(GETSTRUCT(tuple));
    ReleaseSysCache(tuple);
    return method.amtype == AMTYPE_TABLE && GetTableAmRoutine(method.amhandler) == Routine();
  });
}

bool IsIceberg(Relation relation) { return relation->rd_tableam == Routine(); }

bool IsIceberg(Oid relid) { return OidIsValid(relid) && IsIcebergAccessMethod(Pg(AccessMethodOf, relid)); }

bool NamesIcebergTable(const RangeVar* name) { return name != nullptr && IsIceberg(FindRelation(name)); }

void LockIcebergTable(Oid relid, LOCKMODE lock) {
  const OpenRelation table(relid, lock);
  if (!table) throw Error(sqlstate::kUndefinedTable, std::format("relation with OID {} does not exist", relid));
  if (IsIceberg(table.get())) return;
  throw Error(sqlstate::kWrongObjectType, Quoted(NameOf(table.get())) + " is not an Iceberg table", {},
              "Give a table that was made with USING iceberg.");
}

void RefuseIndex() {
  throw Error(sqlstate::kFeatureNotSupported, "Iceberg tables cannot have indexes, primary keys or unique constraints",
              "Nothing could enforce a key, and queries skip files by partition and column bounds instead.",
              "Leave the key or index out (LIKE takes EXCLUDING INDEXES). Use partition_by or sort_by for speed, and "
              "MERGE for upserts.");
}

void RefuseForeignKey() {
  throw Error(sqlstate::kFeatureNotSupported, "Iceberg tables cannot have foreign keys", {},
              "Leave the key out, or check the rows with a trigger.");
}

void RefuseTableSample() {
  throw Error(sqlstate::kFeatureNotSupported, "TABLESAMPLE is not supported on Iceberg tables", {},
              "Filter with WHERE random() < fraction instead.");
}

}  // namespace firn

extern "C" {
PG_FUNCTION_INFO_V1(firn_iceberg_handler);
Datum firn_iceberg_handler(FunctionCallInfo /*call*/) {
  firn::has_met_iceberg = true;
  return PointerGetDatum(firn::Routine());
}
}
