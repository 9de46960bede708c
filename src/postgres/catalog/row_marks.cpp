#include "postgres/catalog/row_marks.h"

#include <array>

#include "postgres/pg/versions/heap.h"

namespace firn {
namespace {

constexpr int kTidOffsetBits = 16;

// The table's columns but the last. They are never NULL, and of fixed width. Its index has the first four.
struct StoredMark {
  Oid relid;
  int32 kind;
  Place place;
  Place other;
  int64 heap_tid;
  int64 heap_xmin;
  int32 count;
};
enum MarkColumn : uint8_t { kMarkRelid = 1, kMarkKind, kMarkFile, kMarkPosition, kMarkColumns = 10 };

ScanKeyData MarkKey(MarkColumn column, Datum value, StrategyNumber strategy, RegProcedure comparison) {
  ScanKeyData key;
  Pg(ScanKeyInit, &key, AttrNumber{column}, strategy, comparison, value);
  return key;
}

ScanKeyData TableKey(Oid relid) { return MarkKey(kMarkRelid, ObjectIdGetDatum(relid), BTEqualStrategyNumber, F_OIDEQ); }

ScanKeyData KindKey(RowMark::Kind kind) {
  return MarkKey(kMarkKind, Int32GetDatum(static_cast<int32>(kind)), BTEqualStrategyNumber, F_INT4EQ);
}

Oid IndexOfMarks(const CatalogTable& table) {
  if (!table.exists()) return InvalidOid;
  List* indexes = Pg(RelationGetIndexList, table.relation());
  // pg_upgrade attaches partitions, which scans them, before it makes indexes. All tables are still empty then.
  if (indexes == NIL && IsBinaryUpgrade) return InvalidOid;
  if (list_length(indexes) != 1 || RelationGetNumberOfAttributes(table.relation()) != kMarkColumns)
    throw Error(sqlstate::kNotInPrerequisiteState, "the tables of extension pg_firn are missing or were changed");
  const Oid index = linitial_oid(indexes);
  list_free(indexes);
  return index;
}

}  // namespace

int64_t HeapRow::Number(const ItemPointerData& tid) {
  return int64_t{ItemPointerGetBlockNumberNoCheck(&tid)} << kTidOffsetBits | ItemPointerGetOffsetNumberNoCheck(&tid);
}

ItemPointerData HeapRow::tid() const {
  ItemPointerData tid;
  ItemPointerSet(&tid, number >> kTidOffsetBits, static_cast<OffsetNumber>(number));
  return tid;
}

RowMarks::RowMarks(Oid relid, LOCKMODE lock)
    : relid_(relid), table_("row_marks", lock), index_(IndexOfMarks(table_), lock) {}

std::vector<RowMark> RowMarks::Find(std::span<ScanKeyData> keys, Snapshot snapshot) const {
  std::vector<RowMark> marks;
  if (!exists()) return marks;
  Pg([&] {
    // A scan under `snapshot` itself could take predicate locks, on index pages that other tables share.
    SnapshotData not_dead{};
    InitNonVacuumableSnapshot(not_dead, GlobalVisTestFor(table_.relation()));
    SysScanDesc scan = systable_beginscan(table_.relation(), RelationGetRelid(index_.get()), true, &not_dead,
                                          static_cast<int>(keys.size()), keys.data());
    while (HeapTuple tuple = systable_getnext(scan)) {
      if (!table_tuple_satisfies_snapshot(table_.relation(), scan->slot, snapshot)) continue;
      const auto& stored = *static_cast<const StoredMark*>(GETSTRUCT(tuple));
      marks.push_back({static_cast<RowMark::Kind>(stored.kind),
                       stored.place,
                       stored.other,
                       {stored.heap_tid, static_cast<TransactionId>(stored.heap_xmin)},
                       stored.count,
                       {},
                       tuple->t_self,
                       snapshot->snapshot_type == SNAPSHOT_DIRTY ? snapshot->xmin : InvalidTransactionId});
      bool is_null = false;
      const Datum positions = heap_getattr(tuple, kMarkColumns, RelationGetDescr(table_.relation()), &is_null);
      if (is_null) continue;
      marks.back().positions.resize(stored.count);
      std::memcpy(marks.back().positions.data(), VARDATA_ANY(DatumGetPointer(positions)),
                  stored.count * sizeof(int64_t));
    }
    systable_endscan(scan);
  });
  return marks;
}

std::vector<RowMark> RowMarks::All(RowMark::Kind kind, Snapshot snapshot) const {
  std::array keys = {TableKey(relid_), KindKey(kind)};
  return Find(keys, snapshot);
}

std::vector<RowMark> RowMarks::At(RowMark::Kind kind, Place place, int64_t last, Snapshot snapshot) const {
  std::array keys = {TableKey(relid_), KindKey(kind),
                     MarkKey(kMarkFile, Int64GetDatum(place.file), BTEqualStrategyNumber, F_INT8EQ),
                     MarkKey(kMarkPosition, Int64GetDatum(place.position), BTGreaterEqualStrategyNumber, F_INT8GE),
                     MarkKey(kMarkPosition, Int64GetDatum(last), BTLessEqualStrategyNumber, F_INT8LE)};
  return Find(keys, snapshot);
}

void RowMarks::Insert(const RowMark& mark, CommandId command, int options) {
  if (!exists()) throw Error(sqlstate::kNotInPrerequisiteState, "the table firn.row_marks is missing");
  std::array<Datum, kMarkColumns> values = {
      ObjectIdGetDatum(relid_),       Int32GetDatum(static_cast<int32>(mark.kind)),
      Int64GetDatum(mark.place.file), Int64GetDatum(mark.place.position),
      Int64GetDatum(mark.other.file), Int64GetDatum(mark.other.position),
      Int64GetDatum(mark.row.number), Int64GetDatum(mark.row.xmin),
      Int32GetDatum(mark.count)};
  std::array<bool, kMarkColumns> nulls{};
  nulls.back() = mark.positions.empty();
  Pg([&] {
    if (!nulls.back())
      values.back() =
          PointerGetDatum(cstring_to_text_with_len(reinterpret_cast<const char*>(mark.positions.data()),
                                                   static_cast<int>(mark.positions.size() * sizeof(int64_t))));
    Relation table = table_.relation();
    HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), values.data(), nulls.data());
    heap_insert(table, tuple, command, options, nullptr);
    // A B-tree needs no IndexInfo.
    index_insert(index_.get(), values.data(), nulls.data(), &tuple->t_self, table, UNIQUE_CHECK_NO, false, nullptr);
    heap_freetuple(tuple);
  });
}

void RowMarks::Add(const RowMark& mark, CommandId command) { Insert(mark, command, 0); }

void RowMarks::AddFrozen(const RowMark& mark) { Insert(mark, FirstCommandId, HEAP_INSERT_FROZEN); }

void RowMarks::Remove(const RowMark& mark, CommandId command) {
  ItemPointerData tid = mark.self;
  TM_FailureData failure;
  Pg(heap_delete, table_.relation(), &tid, command, InvalidSnapshot, /*wait=*/false, &failure, /*changingPart=*/false);
}

void RowMarks::RemoveAll() {
  std::array keys = {TableKey(relid_)};
  for (const RowMark& mark : Find(keys, SnapshotSelf)) Remove(mark, Pg(GetCurrentCommandId, true));
}

}  // namespace firn
