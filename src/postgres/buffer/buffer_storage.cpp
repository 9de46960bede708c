#include "postgres/buffer/buffer_storage.h"

#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_use.h"
#include "postgres/catalog/records.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/pg_class.h"
#include "postgres/table/as_owner.h"

extern "C" {
#include "access/generic_xlog.h"
#include "catalog/index.h"
#include "catalog/toasting.h"
}

namespace firn {
namespace {

// Cutting the file takes an exclusive lock, which cancels readers on standbys. But every scan reads all its pages, so a
// heap that has grown far beyond what it needs between two flushes is cut all the same.
constexpr BlockNumber kBlocksWorthCutting = (128 << 20) / BLCKSZ;

constexpr int kIndexLockWaitMs = 200;

bool is_replacing_heap = false;

// Vacuum moves a page's tuples together, and leaves the bytes in between as they were. Returns whether the page has no
// dead tuple. Call it through Pg.
bool ZeroFreeSpace(Relation heap, BlockNumber block, TransactionId horizon) {
  const ::Buffer buffer = ReadBuffer(heap, block);
  LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
  Page page = BufferGetPage(buffer);
  bool is_clean = true;
  for (OffsetNumber offset = FirstOffsetNumber; offset <= PageGetMaxOffsetNumber(page); ++offset) {
    HeapTupleData tuple = TupleAt(heap, buffer, offset);
    if (tuple.t_data != nullptr) is_clean &= HeapTupleSatisfiesVacuum(&tuple, horizon, buffer) != HEAPTUPLE_DEAD;
  }
  if (!PageIsNew(page)) {
    const auto* header = reinterpret_cast<PageHeader>(page);
    GenericXLogState* change = GenericXLogStart(heap);
    Page changed = GenericXLogRegisterBuffer(change, buffer, GENERIC_XLOG_FULL_IMAGE);
    std::memset(changed + header->pd_lower, 0, header->pd_upper - header->pd_lower);
    GenericXLogFinish(change);
  }
  UnlockReleaseBuffer(buffer);
  return is_clean;
}

// The caller holds a lock that keeps writers out. The table's rows are the same afterwards, so no key is checked.
void RebuildIndexes(Relation table) {
  for (const Oid id : EachOid(Pg(RelationGetIndexList, table))) {
    const OpenRelation index(id, AccessExclusiveLock);
    Pg(RelationSetNewRelfilenumber, index.get(), index->rd_rel->relpersistence);
    IndexInfo* info = nullptr;
    AsOwner(RelationGetRelid(table), [&] { info = Pg(BuildIndexInfo, index.get()); });
    info->ii_Unique = false;
    Pg(index_build, table, index.get(), info, /*isreindex=*/true, /*parallel=*/false);
  }
}

void ReplaceFiles(Relation table) {
  Pg(RelationSetNewRelfilenumber, table, table->rd_rel->relpersistence);
  RebuildIndexes(table);
}

bool Erase(Relation heap) {
  const TransactionId horizon = Pg(GetOldestNonRemovableTransactionId, heap);
  // With ages of 0, it freezes what it can, and for that waits for a pinned page.
  VacuumParams parameters{.options = VACOPT_VACUUM | VACOPT_PROCESS_MAIN | VACOPT_DISABLE_PAGE_SKIPPING,
                          .log_min_duration = -1,
                          .index_cleanup = VACOPTVALUE_ENABLED,
                          .truncate = VACOPTVALUE_DISABLED,
                          .nworkers = -1};
  Pg(table_relation_vacuum, heap, &parameters, Pg(GetAccessStrategy, BAS_VACUUM));
  bool is_clean = true;
  for (BlockNumber block = 0, end = HeapBlocks(heap); block < end; ++block) {
    CheckForInterrupts();
    is_clean &= Pg(ZeroFreeSpace, heap, block, horizon);
  }
  Pg(FlushRelationBuffers, heap);
  return is_clean;
}

// An index keeps the keys of removed entries, in its free space and as the bounds of its pages.
bool EraseIndexEntries(Relation table) {
  List* indexes = Pg(RelationGetIndexList, table);
  const auto lock = [&] {
    Pg(LockRelation, table, ShareLock);
    for (const Oid index : EachOid(indexes)) Pg(LockRelationOid, index, AccessExclusiveLock);
  };
  if (indexes != NIL && !LockWithin(kIndexLockWaitMs, lock)) return false;
  RebuildIndexes(table);
  return true;
}

}  // namespace

bool WantsBuffer(Oid relid) { return OptionList::Of(relid).IsOn(kWriteBufferOption, false); }

void SetUpBuffer(Relation table) {
  const Oid relid = RelationGetRelid(table);
  if (table->rd_rel->relkind != RELKIND_RELATION) {
    throw Error(sqlstate::kFeatureNotSupported, "a materialized view cannot have a write buffer",
                "Only a refresh writes to it.", "Leave out write_buffer.");
  }
  if (!RowMarks(relid, AccessShareLock).exists()) {
    throw Error(sqlstate::kNotInPrerequisiteState, "write buffers need version 0.3 of extension pg_firn", {},
                "Run ALTER EXTENSION pg_firn UPDATE.");
  }
  if (!HasHeap(table)) {
    SetPgClassColumn(relid, Anum_pg_class_relfrozenxid, TransactionIdGetDatum(RecentXmin));
    SetPgClassColumn(relid, Anum_pg_class_relminmxid, MultiXactIdGetDatum(Pg(GetOldestMultiXactId)));
  }
  Pg(AlterTableCreateToastTable, relid, Datum{0}, AccessExclusiveLock);
}

void ResetMarks(const TableLayout& layout) {
  UseBuffer(layout).NoteNewHeap();
  RowMarks marks(layout.relid, RowExclusiveLock);
  marks.RemoveAll();
  marks.Add({.kind = RowMark::Kind::kReset}, Pg(GetCurrentCommandId, true));
}

void ReplaceHeap(Relation table) {
  is_replacing_heap = true;
  const AtExit done([] { is_replacing_heap = false; });
  ReplaceFiles(table);
  if (const OpenRelation toast(table->rd_rel->reltoastrelid, AccessExclusiveLock); toast) ReplaceFiles(toast.get());
}

bool IsReplacingHeap() { return is_replacing_heap; }

void VacuumHeap(Relation table, VacuumParams parameters, BufferAccessStrategy strategy) {
  const bool is_tiered = IsTiered(table);
  if (!is_tiered && HeapBlocks(table) < kBlocksWorthCutting) parameters.truncate = VACOPTVALUE_DISABLED;
  parameters.nworkers = -1;
  const FormData_pg_class before = *table->rd_rel;
  const auto archived = static_cast<float4>(is_tiered ? NewestPointer(RelationGetRelid(table)).rows : 0);
  const HeapRowsOnly estimate(table, archived);
  AsHeap(Heap().relation_vacuum, table, &parameters, strategy);
  // Heap's VACUUM has stored its own size as the table's.
  const FormData_pg_class after = StoredClassOf(RelationGetRelid(table));
  const BlockNumber pages = is_tiered ? after.relpages : before.relpages;
  const float4 rows = is_tiered ? std::max<float4>(after.reltuples, 0) + archived : before.reltuples;
  Pg([&] {
    vac_update_relstats(table, pages, rows, is_tiered ? after.relallvisible : 0, 0, after.relhasindex,
                        InvalidTransactionId, InvalidMultiXactId, nullptr, nullptr, /*in_outer_xact=*/true);
  });
}

bool EraseDeadTuples(Relation table) {
  bool is_clean = false;
  AsOwner(RelationGetRelid(table), [&] { is_clean = Erase(table); });
  const OpenRelation toast(table->rd_rel->reltoastrelid, ShareUpdateExclusiveLock);
  return (!toast || Erase(toast.get())) && is_clean && EraseIndexEntries(table);
}

}  // namespace firn
