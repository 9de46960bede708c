#pragma once

#include "postgres/table/layout.h"

namespace firn {

// What an UPDATE does to a row's keys.
struct KeyChanges {
  // `old` is the version that `next` replaces. Values are compared by their bytes, as heap does.
  static KeyChanges Of(Relation table, const SharedLayout& layout, ItemPointerData old, TupleTableSlot* next);

  bool any = false;         // To a column that a unique index needs. If not, the row cannot become a duplicate.
  bool referenced = false;  // To one that a foreign key may refer to. If not, it leaves FOR KEY SHARE alone.
};

}  // namespace firn
