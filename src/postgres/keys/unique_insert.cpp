#include "postgres/keys/unique_insert.h"

#include "postgres/catalog/locks.h"
#include "postgres/keys/key_search.h"
#include "postgres/keys/unchecked_rows.h"

namespace firn {
namespace {

std::vector<ScanKeyData> ScanKeysFor(const IndexKey& key, const KeyValues& entry) {
  std::vector<ScanKeyData> keys(key.columns.size());
  Pg([&] {
    for (size_t i = 0; i < keys.size(); ++i) {
      ScanKeyEntryInitialize(&keys[i], entry.nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0, static_cast<AttrNumber>(i + 1),
                             BTEqualStrategyNumber, InvalidOid, key.columns[i].collation, key.columns[i].equals,
                             entry.values[i]);
    }
  });
  return keys;
}

}  // namespace

// The files are searched before the entry goes in, so that nobody comes to wait for an entry whose owner waits for
// them. A flush may move a row from the index to a file in between, so the search must still be current afterwards.
bool InsertUniqueEntry(Relation table, Relation index, const KeyValues& entry, IndexUniqueCheck check,
                       const std::function<bool()>& insert) {
  const Oid relid = RelationGetRelid(table);
  const auto indexes = IndexesOf(table);
  const IndexKey& key = indexes->Find(RelationGetRelid(index));
  if (entry.IsDistinctFromAll(key) || (check == UNIQUE_CHECK_YES && WillCheckKeys(relid, GetCurrentCommandId(false))))
    return insert();
  LockSomeKeys(relid);
  std::vector<ScanKeyData> keys = ScanKeysFor(key, entry);
  std::optional<bool> is_unique;  // Set once the entry is in.
  while (true) {
    KeySearch search(table, index, keys, KeySearch::Wants::kKeyOnly);
    const std::optional<KeySearch::Match> match = search.Next();
    if (match && check != UNIQUE_CHECK_PARTIAL) {
      if (!TransactionIdIsValid(match->remover)) RefuseDuplicateKey(table, index, entry);
      Pg(XactLockTableWait, match->remover, Relation{}, ItemPointer{}, XLTW_None);
      continue;
    }
    if (is_unique) return *is_unique && !match;
    is_unique = insert();
    if (match || search.IsCurrent()) return *is_unique && !match;
  }
}

bool WaitForRemoverOfKey(Relation table, Relation index, const KeyValues& entry) {
  const Oid relid = RelationGetRelid(table);
  // A large statement leaves no trace on the rows that it removes, but holds this up.
  if (!HoldsSomeRowsLock(relid)) return LockSomeRows(relid, /*wait=*/true);
  std::vector<ScanKeyData> keys = ScanKeysFor(IndexesOf(table)->Find(RelationGetRelid(index)), entry);
  const int count = static_cast<int>(keys.size());
  return Pg([&] {
    SnapshotData dirty{};
    InitDirtySnapshot(dirty);
    TupleTableSlot* row = table_slot_create(table, nullptr);
    IndexScanDesc scan = index_beginscan(table, index, &dirty, nullptr, count, 0);
    index_rescan(scan, keys.data(), count, nullptr, 0);
    TransactionId remover = InvalidTransactionId;
    while (!TransactionIdIsValid(remover) && index_getnext_slot(scan, ForwardScanDirection, row)) remover = dirty.xmax;
    index_endscan(scan);
    ExecDropSingleTupleTableSlot(row);
    if (TransactionIdIsValid(remover)) XactLockTableWait(remover, nullptr, nullptr, XLTW_None);
    return TransactionIdIsValid(remover);
  });
}

bool MayBeDuplicate(Relation table, Relation index, const KeyValues& entry) {
  const auto indexes = IndexesOf(table);
  const IndexKey& key = indexes->Find(RelationGetRelid(index));
  if (entry.IsDistinctFromAll(key)) return false;
  std::vector<ScanKeyData> keys = ScanKeysFor(key, entry);
  if (KeySearch(table, index, keys, KeySearch::Wants::kKeyOnly).Next()) return true;
  const int count = static_cast<int>(keys.size());
  return Pg([&] {
    SnapshotData dirty{};
    InitDirtySnapshot(dirty);
    IndexScanDesc scan = index_beginscan(table, index, &dirty, nullptr, count, 0);
    index_rescan(scan, keys.data(), count, nullptr, 0);
    const bool has_entry = index_getnext_tid(scan, ForwardScanDirection) != nullptr;
    index_endscan(scan);
    return has_entry;
  });
}

void RefuseDuplicateKey(Relation table, Relation index, KeyValues key) {
  Pg([&] {
    const char* description = BuildIndexValueDescription(index, key.values.data(), key.nulls.data());
    const char* name = RelationGetRelationName(index);
    ereport(
        ERROR, errcode(ERRCODE_UNIQUE_VIOLATION), errmsg("duplicate key value violates unique constraint \"%s\"", name),
        description != nullptr ? errdetail("Key %s already exists.", description) : 0, errtableconstraint(table, name));
  });
  pg_unreachable();
}

}  // namespace firn
