#pragma once

#include "postgres/buffer/buffer_heap.h"

namespace firn {

// Puts rows into a table's heap and its indexes that are not new, and only come from another place. So no trigger
// fires, no key is checked, and subscribers get nothing. Index expressions are evaluated: use it inside AsOwner.
class MovedIn {
 public:
  // The caller holds RowExclusiveLock.
  explicit MovedIn(Relation table);
  MovedIn(const MovedIn&) = delete;
  MovedIn& operator=(const MovedIn&) = delete;
  ~MovedIn();

  // Returns its TID. The tuple is overwritten.
  ItemPointerData Insert(HeapTuple row, CommandId command);

 private:
  Relation table_;
  EState* state_;
  ResultRelInfo* indexes_ = nullptr;
  const TupleSlot slot_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace firn
