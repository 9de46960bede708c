#pragma once

// What an index scan under a dirty snapshot would find among the rows in files: those with a given key in the table's
// newest state, with all of this transaction's changes.

#include <span>

#include "postgres/catalog/records.h"
#include "postgres/keys/index_key.h"
#include "postgres/transaction/file_lookup.h"

namespace firn {

class KeySearch {
 public:
  enum class Wants : uint8_t { kKeyOnly, kWholeRows };

  struct Match {
    TupleTableSlot* row;    // Valid until the next call. Only a whole row has a TID.
    TransactionId remover;  // Another transaction that has updated or deleted the row, and has not ended.
  };

  // `keys` are equalities or IS NULL on columns of the index, and must outlive the search. It notes the table's newest
  // version, and reads nothing yet.
  KeySearch(Relation table, Relation index, std::span<ScanKeyData> keys, Wants wants);

  // It may return a row twice.
  std::optional<Match> Next();

  // Whether it has passed a row with the key that was removed, or is a copy. The buffer may have that row's key.
  bool has_passed_row() const { return has_passed_row_; }

  // False if a flush or another commit may have put a row with the key into a file since the search was made. The
  // buffer's index may then have lost that row before the caller looked there.
  bool IsCurrent() const;

 private:
  protocol::LookupRequest Request() const;
  void Start();
  bool HasKey(const KeyValues& row) const;
  // Nothing if the row does not count.
  std::optional<TransactionId> RemoverOf(Place place);

  Relation table_;
  Relation index_;
  const std::span<ScanKeyData> keys_;
  const Wants wants_;
  const SharedLayout layout_;
  const std::shared_ptr<const TableIndexes> indexes_;
  const IndexKey& key_;
  std::vector<AttrNumber> attnums_;
  MetadataPointer pointer_;
  bool has_restarted_ = false;
  bool has_passed_row_ = false;
  std::vector<Place> passed_copies_;
  std::optional<LookupResult> found_;
  size_t next_ = 0;
  std::optional<KeyMaker> maker_;
};

}  // namespace firn
