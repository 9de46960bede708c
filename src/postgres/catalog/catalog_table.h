#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "postgres/pg/support.h"

namespace firn {

// One of the extension's own tables, used through heap calls: no privilege is checked, and no SQL is run,
// since an UPDATE would raise 40001 at REPEATABLE READ. Rows are found by the relation id in their first column.
// From version 0.3 on SQL could not write them at all: see unpublishable.h.
class CatalogTable {
 public:
  // int64_t stands for oid, bigint and timestamptz.
  using Cell = std::variant<std::monostate, int64_t, std::string, std::vector<int16_t>>;
  using Row = std::vector<Cell>;

  struct RowVersion {
    Oid file = InvalidOid;
    ItemPointerData tid{};
    TransactionId xmin = InvalidTransactionId;
  };

  CatalogTable(const char* name, LOCKMODE lock);

  // False where the extension is not installed, or is being dropped.
  bool exists() const { return static_cast<bool>(relation_); }

  // A null `snapshot` means the newest committed state, with this transaction's changes.
  std::optional<Row> Find(Oid relid, Snapshot snapshot, RowVersion* version = nullptr) const;
  // Whether Find would give that same version now, which is much quicker to tell. `snapshot` is not null.
  bool Shows(const RowVersion& version, Snapshot snapshot) const;

  // Visits the committed rows, or those with `key` in their first column in the order of the table's index, until
  // `visit` returns false. The tuple lasts only that long.
  void Scan(const std::optional<std::string>& key, const std::function<bool(const Row&, HeapTuple)>& visit) const;

  Relation relation() const { return relation_.get(); }

  // These end the command, so that the next one sees them. Replace and Delete act on the newest version of
  // the row; the caller holds a lock that keeps others from changing it.
  void Insert(const Row& row);
  void Replace(Oid relid, const Row& row);
  void Replace(ItemPointerData tid, const Row& row);
  void Delete(Oid relid);

  // Takes a row lock, as SELECT FOR SHARE or FOR UPDATE does. False if there is no such row, if another transaction
  // has changed it meanwhile, or if `wait` says to skip it.
  bool LockRow(Oid relid, LockTupleMode mode, LockWaitPolicy wait) const;

 private:
  HeapTuple FindTuple(Oid relid, Snapshot snapshot) const;
  Row ToRow(HeapTuple tuple) const;
  HeapTuple FormTuple(const Row& row) const;

  OpenRelation relation_;
};

inline const std::string& TextAt(const CatalogTable::Row& row, size_t column) {
  return std::get<std::string>(row.at(column));
}
inline int64_t NumberAt(const CatalogTable::Row& row, size_t column) { return std::get<int64_t>(row.at(column)); }

// The library is loaded in every database, but only some have the extension.
bool IsExtensionInstalled();
// A database may have an earlier version of it.
bool HasCatalogTable(const char* name);

}  // namespace firn
