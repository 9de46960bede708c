#pragma once

// An index of an Iceberg table has entries for buffered rows only. Rows in files are found by their values, so this
// says what the files can tell of an index's key.

#include <memory>
#include <vector>

#include "postgres/table/layout.h"

namespace firn {

struct IndexKey {
  struct Column {
    // The table's column, if two of its values are equal exactly when their stored forms are. That excludes an
    // expression, a float, and text under a nondeterministic collation.
    AttrNumber plain = InvalidAttrNumber;
    RegProcedure equals = InvalidOid;  // For a B-tree.
    RegProcedure hash = InvalidOid;    // One that agrees with `equals`, if there is any.
    Oid collation = InvalidOid;
  };

  bool IsPlain() const;
  // Whether its rows are best found by a hash of the whole key. See protocol::KeyHash.
  bool IsHashed() const;

  Oid id = InvalidOid;
  bool is_unique = false;
  bool is_ready = false;  // For inserts. CREATE INDEX CONCURRENTLY takes a while to get there.
  bool nulls_are_equal = false;
  std::vector<Column> columns;
  std::vector<AttrNumber> attnums;  // The stored columns that the key or the predicate needs, ascending.
};

struct TableIndexes {
  // Throws Error unless it is one of them.
  const IndexKey& Find(Oid index) const;

  std::vector<IndexKey> all;
  bool has_key = false;  // A unique index.
  bool has_deferrable_key = false;
  mutable bool are_wrapped = false;  // See access/wrapped_index.h.
};

// It is cached until PostgreSQL invalidates the table or one of its indexes.
std::shared_ptr<const TableIndexes> IndexesOf(Relation table);
// The same for each row of a load. It is valid only until the next call.
const TableIndexes& PeekAtIndexesOf(Relation table);
inline bool HasKey(Relation table) { return table->rd_rel->relhasindex && PeekAtIndexesOf(table).has_key; }

// The values of an index's columns for one row.
struct KeyValues {
  // Whether the key has a NULL that makes it differ from every other.
  bool IsDistinctFromAll(const IndexKey& key) const;

  std::array<Datum, INDEX_MAX_KEYS> values{};
  std::array<bool, INDEX_MAX_KEYS> nulls{};
};

// Computes those, as the executor does for an index entry.
class KeyMaker {
 public:
  // `attnums` are the columns that rows from the engine have. They include IndexKey::attnums.
  KeyMaker(Relation table, Relation index, SharedLayout layout, std::vector<AttrNumber> attnums);

  // Both return null for a row that the index's predicate leaves out. The result is valid until the next call.
  const KeyValues* Of(const protocol::Batch& rows, size_t row);
  const KeyValues* Of(HeapTuple buffered_row);

  // Holds the last row.
  TupleTableSlot* slot() const { return context_->ecxt_scantuple; }

 private:
  const KeyValues* OfSlot();

  const SharedLayout layout_;
  const std::vector<AttrNumber> attnums_;
  OwnedContext memory_;
  EState* state_ = nullptr;
  ExprContext* context_ = nullptr;
  IndexInfo* info_ = nullptr;
  ExprState* predicate_ = nullptr;
  KeyValues key_;
};

// The fields of these columns.
iceberg::Schema FieldsOf(const TableLayout& layout, const std::vector<AttrNumber>& attnums);

}  // namespace firn
