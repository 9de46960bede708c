#include "postgres/catalog/catalog_table.h"

#include <map>

#include "postgres/pg/versions/heap.h"

namespace firn {
namespace {

// Each statement on an Iceberg table opens some of these. Any change of what their names depend on empties it.
std::map<std::string, Oid, std::less<>> known_tables;
uint64_t invalidations = 0;

void ForgetTables(Datum /*argument*/, int /*cache*/, uint32 /*hash*/) {
  known_tables.clear();
  ++invalidations;
}

Oid FindCatalogTable(const char* name) {
  [[maybe_unused]] static const bool is_watching = [] {
    for (const int cache : {NAMESPACEOID, AMOID, RELNAMENSP}) CacheRegisterSyscacheCallback(cache, ForgetTables, 0);
    return true;
  }();
  if (const auto known = known_tables.find(name); known != known_tables.end()) return known->second;
  const uint64_t invalidations_before = invalidations;
  const Oid table = Pg([&] {
    const Oid schema = get_namespace_oid("firn", true);
    return OidIsValid(schema) && OidIsValid(get_table_am_oid("iceberg", true)) ? get_relname_relid(name, schema)
                                                                               : InvalidOid;
  });
  if (invalidations == invalidations_before) known_tables.emplace(name, table);
  return table;
}

// The index that starts with the table's first column, or InvalidOid. Call it inside Pg.
Oid KeyIndexOf(Relation table) {
  if (table->rd_indexvalid && list_length(table->rd_indexlist) == 1) return linitial_oid(table->rd_indexlist);
  // REINDEX CONCURRENTLY adds a second index, which lacks rows until it is valid, and stays so if that fails.
  List* indexes = RelationGetIndexList(table);
  Oid found = InvalidOid;
  for (const Oid index : EachOid(indexes)) {
    HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
    if (tuple == nullptr) continue;
    const auto* form = reinterpret_cast<Form_pg_index>(GETSTRUCT(tuple));
    if (!OidIsValid(found) && form->indisvalid && form->indkey.values[0] == 1) found = index;
    ReleaseSysCache(tuple);
  }
  list_free(indexes);
  return found;
}

CatalogTable::Cell ToCell(Oid type, Datum value) {
  if (type == TEXTOID) return TextOf(value);
  if (type != INT2ARRAYOID) return type == OIDOID ? DatumGetObjectId(value) : DatumGetInt64(value);
  ArrayType* array = Pg([&] { return DatumGetArrayTypeP(value); });
  const auto* first = reinterpret_cast<const int16_t*>(ARR_DATA_PTR(array));
  return std::vector<int16_t>(first, first + (ARR_NDIM(array) == 0 ? 0 : ARR_DIMS(array)[0]));
}

Datum ToDatum(const CatalogTable::Cell& cell) {
  if (const auto* number = std::get_if<int64_t>(&cell)) return Int64GetDatum(*number);
  if (const auto* text = std::get_if<std::string>(&cell)) return ToTextDatum(*text);
  const auto* numbers = std::get_if<std::vector<int16_t>>(&cell);
  if (numbers == nullptr) return 0;
  std::vector<Datum> items(numbers->begin(), numbers->end());
  return PointerGetDatum(Pg(construct_array_builtin, items.data(), static_cast<int>(items.size()), INT2OID));
}

}  // namespace

bool IsExtensionInstalled() { return HasCatalogTable("table_pointers"); }

bool HasCatalogTable(const char* name) { return OidIsValid(FindCatalogTable(name)); }

CatalogTable::CatalogTable(const char* name, LOCKMODE lock) : relation_(FindCatalogTable(name), lock) {}

HeapTuple CatalogTable::FindTuple(Oid relid, Snapshot snapshot) const {
  if (!exists()) return nullptr;
  return Pg([&] {
    ScanKeyData key;
    ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
    const Oid index = KeyIndexOf(relation_.get());
    SysScanDesc scan = systable_beginscan(relation_.get(), index, OidIsValid(index), snapshot, 1, &key);
    HeapTuple found = nullptr;
    // Replace updates the newest version, even if our snapshot is too old to see it. That snapshot then sees both our
    // version and its own older one, and must get the older one.
    while (HeapTuple tuple = systable_getnext(scan)) {
      if (found == nullptr || !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data))) {
        found = heap_copytuple(tuple);
      }
    }
    systable_endscan(scan);
    return found;
  });
}

std::optional<CatalogTable::Row> CatalogTable::Find(Oid relid, Snapshot snapshot, RowVersion* version) const {
  const OwnedContext scratch;
  const InContext scope(scratch.get());
  HeapTuple tuple = FindTuple(relid, snapshot);
  if (tuple == nullptr) return std::nullopt;
  // A snapshot may see a version of this transaction's beside an older one, and must then get the older.
  const TransactionId xmin = HeapTupleHeaderGetRawXmin(tuple->t_data);
  if (version != nullptr)
    *version = {relation_->rd_rel->relfilenode, tuple->t_self,
                TransactionIdIsCurrentTransactionId(xmin) ? InvalidTransactionId : xmin};
  return ToRow(tuple);
}

bool CatalogTable::Shows(const RowVersion& version, Snapshot snapshot) const {
  if (!exists() || !TransactionIdIsValid(version.xmin) || version.file != relation_->rd_rel->relfilenode) return false;
  return Pg([&] {
    // VACUUM may have cut its page off. That resets the target block, which therefore saves a system call.
    const BlockNumber block = ItemPointerGetBlockNumber(&version.tid);
    if (const BlockNumber target = RelationGetTargetBlock(relation_.get());
        target == InvalidBlockNumber || block > target) {
      if (block >= RelationGetNumberOfBlocks(relation_.get())) return false;
      RelationSetTargetBlock(relation_.get(), block);
    }
    HeapTupleData tuple{.t_self = version.tid};
    ::Buffer buffer = InvalidBuffer;
    if (!heap_fetch(relation_.get(), snapshot, &tuple, &buffer, /*keep_buf=*/false)) return false;
    const bool is_same = HeapTupleHeaderGetRawXmin(tuple.t_data) == version.xmin;
    ReleaseBuffer(buffer);
    return is_same;
  });
}

void CatalogTable::Scan(const std::optional<std::string>& key,
                        const std::function<bool(const Row&, HeapTuple)>& visit) const {
  if (!exists()) return;
  ScanKeyData condition;
  if (key)
    Pg(ScanKeyInit, &condition, AttrNumber{1}, StrategyNumber{BTEqualStrategyNumber}, F_TEXTEQ, ToTextDatum(*key));
  const Oid index = key ? Pg(KeyIndexOf, relation_.get()) : InvalidOid;
  SysScanDesc scan =
      Pg(systable_beginscan, relation_.get(), index, OidIsValid(index), Snapshot{}, key ? 1 : 0, &condition);
  const OwnedContext scratch;
  while (HeapTuple tuple = Pg(systable_getnext, scan)) {
    CheckForInterrupts();
    MemoryContextReset(scratch.get());
    const InContext scope(scratch.get());
    if (!visit(ToRow(tuple), tuple)) break;
  }
  Pg(systable_endscan, scan);
}

CatalogTable::Row CatalogTable::ToRow(HeapTuple tuple) const {
  TupleDesc columns = RelationGetDescr(relation_.get());
  Row row;
  for (int i = 0; i < columns->natts; ++i) {
    bool is_null = false;
    const Datum value = Pg(heap_getattr, tuple, i + 1, columns, &is_null);
    row.push_back(is_null ? Cell{} : ToCell(TupleDescAttr(columns, i)->atttypid, value));
  }
  return row;
}

HeapTuple CatalogTable::FormTuple(const Row& row) const {
  if (!exists() || RelationGetNumberOfAttributes(relation_.get()) != std::ssize(row)) {
    throw Error(sqlstate::kNotInPrerequisiteState, "the tables of extension pg_firn are missing or were changed");
  }
  std::vector<Datum> values;
  const auto nulls = std::make_unique<bool[]>(row.size());
  for (const Cell& cell : row) {
    nulls[values.size()] = std::holds_alternative<std::monostate>(cell);
    values.push_back(ToDatum(cell));
  }
  return Pg(heap_form_tuple, RelationGetDescr(relation_.get()), values.data(), nulls.get());
}

void CatalogTable::Insert(const Row& row) {
  Pg(CatalogTupleInsert, relation_.get(), FormTuple(row));
  Pg(CommandCounterIncrement);
}

void CatalogTable::Replace(Oid relid, const Row& row) {
  HeapTuple newest = FindTuple(relid, SnapshotSelf);
  if (newest == nullptr) throw InternalError(std::format("pg_firn has no record of relation {}", relid));
  Replace(newest->t_self, row);
}

void CatalogTable::Replace(ItemPointerData tid, const Row& row) {
  Pg(CatalogTupleUpdate, relation_.get(), &tid, FormTuple(row));
  Pg(CommandCounterIncrement);
}

bool CatalogTable::LockRow(Oid relid, LockTupleMode mode, LockWaitPolicy wait) const {
  HeapTuple tuple = FindTuple(relid, nullptr);
  if (tuple == nullptr) return false;
  return Pg([&] {
    HeapTupleData locked{.t_self = tuple->t_self};
    ::Buffer buffer = InvalidBuffer;
    TM_FailureData failure;
    const TM_Result result = heap_lock_tuple(relation_.get(), &locked, GetCurrentCommandId(true), mode, wait,
                                             /*follow_updates=*/false, &buffer, &failure);
    ReleaseBuffer(buffer);
    return result == TM_Ok;
  });
}

void CatalogTable::Delete(Oid relid) {
  HeapTuple newest = FindTuple(relid, SnapshotSelf);
  if (newest == nullptr) return;
  Pg(CatalogTupleDelete, relation_.get(), &newest->t_self);
  Pg(CommandCounterIncrement);
}

}  // namespace firn
