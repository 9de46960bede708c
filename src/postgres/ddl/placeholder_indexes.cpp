#include "postgres/ddl/placeholder_indexes.h"

#include "postgres/pg/support.h"
#include "postgres/table/iceberg_table.h"

extern "C" {
#include "access/amapi.h"
}

namespace firn {
namespace {

bool EnforcesKey(Relation index) { return index->rd_index->indisunique || index->rd_index->indisexclusion; }

// The index's relcache entry may still point here after the table was converted to heap. Then put the real aminsert
// back.
bool InsertUnlessIceberg(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation table,
                         IndexUniqueCheck check, bool is_unchanged, IndexInfo* info) {
  if (IsIceberg(table)) return false;
  index->rd_indam->aminsert = GetIndexAmRoutine(index->rd_amhandler)->aminsert;
  return index->rd_indam->aminsert(index, values, nulls, tid, table, check, is_unchanged, info);
}

}  // namespace

void AddPlaceholderCallbacks(TableAmRoutine& routine) {
  routine.index_build_range_scan = [](Relation table, Relation index, IndexInfo*, bool, bool, bool, BlockNumber,
                                      BlockNumber, IndexBuildCallback, void*, TableScanDesc) {
    const bool is_new = index->rd_createSubid != InvalidSubTransactionId;
    if (EnforcesKey(index) || (is_new && !table->rd_rel->relispartition)) Enter(RefuseIndex);
    return static_cast<double>(table->rd_rel->reltuples);  // PostgreSQL takes it for the table's statistics.
  };
  routine.index_validate_scan = [](Relation, Relation, IndexInfo*, Snapshot, ValidateIndexState*) {};
  // ON CONFLICT DO NOTHING inserts speculatively into any table with an index. A placeholder never finds a conflict, so
  // a plain insert will do.
  routine.tuple_insert_speculative = [](Relation table, TupleTableSlot* slot, CommandId command, int options,
                                        BulkInsertStateData* bulk,
                                        uint32) { table_tuple_insert(table, slot, command, options, bulk); };
  routine.tuple_complete_speculative = [](Relation, TupleTableSlot*, uint32, bool) {};
}

void KeepIndexesEmpty(Relation table) {
  if (!table->rd_rel->relhasindex) return;
  List* indexes = Pg(RelationGetIndexList, table);
  for (const Oid index : EachOid(indexes))
    OpenRelation(index, RowExclusiveLock)->rd_indam->aminsert = InsertUnlessIceberg;
  list_free(indexes);
}

void CheckIndexesArePlaceholders(Relation table, bool is_new_table) {
  for (const Oid index : EachOid(Pg(RelationGetIndexList, table))) {
    if ((is_new_table && !table->rd_rel->relispartition) || EnforcesKey(OpenRelation(index, AccessShareLock).get()))
      RefuseIndex();
  }
}

}  // namespace firn
