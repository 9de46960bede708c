// The relation's own file, which stays empty, and what stands in for its size and maintenance.

#include "postgres/access/callbacks.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// PostgreSQL also gets here, through SetNewFile, for a relation that it is creating. That has no Definition yet.
void Truncate(Relation relation) {
  Enter([&] {
    if (!FindDefinition(RelationGetRelid(relation))) return;
    PendingForWrite(*LayoutOf(relation)).Truncate(Pg(GetCurrentCommandId, true));
  });
}

void SetNewFile(Relation relation, const RelFileLocator* locator, char persistence, TransactionId* frozen_xid,
                MultiXactId* min_multi) {
  // No row has a transaction id, so the table must not hold back freezing.
  *frozen_xid = InvalidTransactionId;
  *min_multi = InvalidMultiXactId;
  smgrclose(RelationCreateStorage(*locator, persistence, true));
  Truncate(relation);
}

void MoveToTablespace(Relation relation, const RelFileLocator* locator) {
  smgrclose(RelationCreateStorage(*locator, relation->rd_rel->relpersistence, true));
  RelationDropStorage(relation);
}

// The newest committed size, plus the rows that this transaction has inserted.
MetadataPointer EstimateSize(Relation relation) {
  const SharedLayout layout = LayoutOf(relation);
  if (!layout->is_registered()) return {};
  MetadataPointer size = NewestPointer(layout->relid);
  size.rows += static_cast<int64_t>(InsertedRowCount(*layout));
  return size;
}

// Never zero, or ANALYZE would not look at the table.
BlockNumber BlocksFor(const MetadataPointer& size) {
  return static_cast<BlockNumber>(std::clamp<int64_t>(size.bytes / BLCKSZ, 1, MaxBlockNumber));
}

uint64 SizeInBytes(Relation relation, ForkNumber fork) {
  if (fork != MAIN_FORKNUM && fork != InvalidForkNumber) return 0;
  return Enter([&] { return uint64{BlocksFor(EstimateSize(relation))} * BLCKSZ; });
}

void EstimateForPlanner(Relation relation, int32* /*widths*/, BlockNumber* pages, double* tuples, double* all_visible) {
  Enter([&] {
    const MetadataPointer size = EstimateSize(relation);
    *pages = BlocksFor(size);
    *tuples = static_cast<double>(size.rows);
    *all_visible = 0;
  });
}

// VACUUM FULL and CLUSTER swap the empty file for another. The rows belong to the table, not to that file.
void KeepRows(Relation old_table, Relation /*new_table*/, Relation /*index*/, bool /*use_sort*/,
              TransactionId /*oldest*/, TransactionId* frozen_xid, MultiXactId* min_multi, double* tuples,
              double* /*vacuumed*/, double* /*dead*/) {
  *frozen_xid = InvalidTransactionId;
  *min_multi = InvalidMultiXactId;
  *tuples = Enter([&] { return static_cast<double>(EstimateSize(old_table).rows); });
}

// There are no dead tuples; saying so keeps autovacuum from coming back.
void Vacuum(Relation relation, VacuumParams* /*parameters*/, BufferAccessStrategy /*strategy*/) {
  const int64_t rows = Enter([&] { return EstimateSize(relation).rows; });
  pgstat_report_vacuum(RelationGetRelid(relation), false, rows, 0, GetCurrentTimestamp());
}

}  // namespace

void AddStorageCallbacks(TableAmRoutine& routine) {
  routine.relation_set_new_filelocator = SetNewFile;
  routine.relation_nontransactional_truncate = Truncate;
  routine.relation_copy_data = MoveToTablespace;
  routine.relation_copy_for_cluster = KeepRows;
  routine.relation_vacuum = Vacuum;
  routine.relation_size = SizeInBytes;
  routine.relation_estimate_size = EstimateForPlanner;
  routine.relation_needs_toast_table = [](Relation) { return false; };
  routine.relation_toast_am = [](Relation) { return Oid{HEAP_TABLE_AM_OID}; };
  routine.relation_fetch_toast_slice = [](Relation, Oid, int32, int32, int32, varlena*) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("an Iceberg table cannot be a TOAST table"));
  };
}

}  // namespace firn
