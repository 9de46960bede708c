#pragma once

// Those conditions of a lookup that its index can test, as scan keys.

#include <functional>

#include "postgres/keys/index_key.h"

namespace firn {

class IndexConditions {
 public:
  // It keeps the index open until Close.
  IndexConditions(CustomScanState* node, Oid index);
  void Close() const;

  // Computes the keys' values. Call it each time that the scan starts.
  void Evaluate();

  Relation index() const { return index_; }
  // The one value that each column of the index must have, if that is what the conditions say.
  std::optional<KeyValues> WholeKey() const;
  // Whether they fix a key that only one row can have.
  bool AllowOneRowOnly() const;

  // Visits the buffered rows that meet them and that the query sees. A tuple lasts only that long.
  void ForEachBufferedRow(const std::function<void(HeapTuple)>& visit);

 private:
  CustomScanState* const node_;
  Relation index_;
  ScanKey keys_ = nullptr;
  int key_count_ = 0;
  IndexRuntimeKeyInfo* runtime_keys_ = nullptr;
  int runtime_key_count_ = 0;
  ExprContext* context_;  // Holds the keys' values.
};

}  // namespace firn
