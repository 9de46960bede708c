// Building an index. It gets entries for the buffered rows, and a unique one is checked over all rows. Heap's own scans
// cannot serve: they refuse any other access method, and would take anchors for rows.

#include <set>

#include "postgres/access/callbacks.h"
#include "postgres/access/wrapped_index.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/catalog/records.h"
#include "postgres/ddl/indexes.h"
#include "postgres/ddl/validation.h"
#include "postgres/keys/duplicates.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/table/refs.h"
#include "postgres/table/statement_context.h"

extern "C" {
#include "catalog/index.h"
}

namespace firn {
namespace {

// A version of a row that needs an entry, which names the first tuple of its HOT chain.
struct IndexedTuple {
  HeapTuple copy;
  ItemPointerData root;
};

// Without a `snapshot` the table is locked against all writers but a flush, and the index must serve every snapshot.
// Of a HOT chain only the last version is indexed then, so older snapshots must not use the index.
bool NeedsEntry(HeapTuple tuple, ::Buffer buffer, Snapshot snapshot, TransactionId horizon, IndexInfo* info) {
  if (snapshot != nullptr) return HeapTupleSatisfiesVisibility(tuple, snapshot, buffer);
  if (HeapTupleSatisfiesVacuum(tuple, horizon, buffer) == HEAPTUPLE_DEAD) return false;
  if (!HeapTupleIsHotUpdated(tuple)) return true;
  info->ii_BrokenHotChain = true;
  return false;
}

// Calls `add(key, root)` for each row of those blocks that the index is to have.
void ForEachEntry(Relation table, Relation index, IndexInfo* info, Snapshot snapshot, BlockNumber first,
                  BlockNumber count, const auto& add) {
  const BlockNumber blocks = HasHeap(table) ? HeapBlocks(table) : 0;
  if (first >= blocks) return;
  KeyMaker maker(table, index, LayoutOf(table), {});
  const TransactionId horizon = Pg(GetOldestNonRemovableTransactionId, table);
  const OwnedContext page_memory;
  std::vector<IndexedTuple> tuples;
  tuples.reserve(MaxHeapTuplesPerPage);
  for (BlockNumber block = first; block < blocks && block - first < count; ++block) {
    CheckForInterrupts();
    MemoryContextReset(page_memory.get());
    tuples.clear();
    Pg([&] {
      const ::Buffer buffer = ReadBuffer(table, block);
      LockBuffer(buffer, BUFFER_LOCK_SHARE);
      MemoryContext outer = MemoryContextSwitchTo(page_memory.get());
      std::array<OffsetNumber, MaxHeapTuplesPerPage> roots{};
      heap_get_root_tuples(BufferGetPage(buffer), roots.data());
      for (OffsetNumber offset = FirstOffsetNumber; offset <= PageGetMaxOffsetNumber(BufferGetPage(buffer)); ++offset) {
        HeapTupleData tuple = TupleAt(table, buffer, offset);
        if (tuple.t_data == nullptr || IsAnchor(tuple) || !NeedsEntry(&tuple, buffer, snapshot, horizon, info))
          continue;
        if (!OffsetNumberIsValid(roots[offset - 1])) elog(ERROR, "a heap-only tuple in block %u has no parent", block);
        ItemPointerData root;
        ItemPointerSet(&root, block, roots[offset - 1]);
        tuples.push_back({heap_copytuple(&tuple), root});
      }
      MemoryContextSwitchTo(outer);
      UnlockReleaseBuffer(buffer);
    });
    for (IndexedTuple& tuple : tuples) {
      if (const KeyValues* key = maker.Of(tuple.copy)) add(*key, &tuple.root);
    }
  }
}

void CheckIsUnique(Relation table, Relation index) {
  const auto refuse = [&](KeyValues key) {
    Pg([&] {
      const char* description = BuildIndexValueDescription(index, key.values.data(), key.nulls.data());
      const char* name = RelationGetRelationName(index);
      ereport(
          ERROR, errcode(ERRCODE_UNIQUE_VIOLATION), errmsg("could not create unique index \"%s\"", name),
          description != nullptr ? errdetail("Key %s is duplicated.", description) : errdetail("Duplicate keys exist."),
          errtableconstraint(table, name));
    });
  };
  if (!LayoutOf(table)->is_registered() || FindStatement(&StatementContext::rebuilds_valid_index) != nullptr) return;
  FindDuplicateKey(table, index, {}, refuse);
  for (const TableRef& ref : RefsOf(NewestPointer(RelationGetRelid(table)).metadata_location)) {
    if (!ref.is_branch) continue;
    NoteValidatedBranch(ref.name);
    FindDuplicateKey(table, index, {ref.name}, refuse);
  }
  NoteValidatedBranch("");
}

double BuildScan(Relation table, Relation index, IndexInfo* info, bool /*allow_sync*/, bool /*any_visible*/,
                 bool /*progress*/, BlockNumber first, BlockNumber count, IndexBuildCallback callback, void* state,
                 TableScanDesc scan) {
  return Enter([&] {
    if (scan != nullptr)
      throw Error(sqlstate::kFeatureNotSupported, "an index of an Iceberg table has only its buffered rows");
    OnIndexBuild(table, index);
    if (info->ii_Unique) CheckIsUnique(table, index);
    std::optional<LatestSnapshot> now;
    if (info->ii_Concurrent) now.emplace();
    // A B-tree compares only live entries for uniqueness, and that has been checked.
    ForEachEntry(table, index, info, now ? now->get() : nullptr, first, count, [&](KeyValues key, ItemPointer root) {
      Pg(callback, index, root, key.values.data(), key.nulls.data(), /*tupleIsAlive=*/!info->ii_Unique, state);
    });
    return static_cast<double>(table->rd_rel->reltuples);  // PostgreSQL takes it for the table's statistics.
  });
}

// The last step of CREATE INDEX CONCURRENTLY, which adds the rows that came while the index was being built.
void ValidateScan(Relation table, Relation index, IndexInfo* info, Snapshot snapshot, ValidateIndexState* state) {
  Enter([&] {
    std::vector<int64_t> indexed;
    Pg([&] {
      Datum tid = 0;
      bool is_null = false;
      while (tuplesort_getdatum(state->tuplesort, true, false, &tid, &is_null, nullptr))
        indexed.push_back(DatumGetInt64(tid));
    });
    ForEachEntry(table, index, info, snapshot, 0, InvalidBlockNumber, [&](KeyValues key, ItemPointer root) {
      if (std::ranges::binary_search(indexed, itemptr_encode(root))) return;
      Pg(index_insert, index, key.values.data(), key.nulls.data(), root, table, UNIQUE_CHECK_NO, false, info);
    });
    if (!info->ii_Unique) return;
    // Writers from now on find every row, in the index or in a file. Earlier ones may have missed one.
    LOCKTAG tag;
    SET_LOCKTAG_RELATION(tag, MyDatabaseId, RelationGetRelid(table));
    Pg(WaitForLockers, tag, ShareLock, /*progress=*/false);
    CheckIsUnique(table, index);
  });
}

}  // namespace

void AddIndexBuildCallbacks(TableAmRoutine& routine) {
  routine.index_build_range_scan = BuildScan;
  routine.index_validate_scan = ValidateScan;
}

}  // namespace firn
