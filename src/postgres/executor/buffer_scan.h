#pragma once

// A scan of one table returns the write buffer's rows after those of the files. They never go to the engine, so
// PostgreSQL must test the conditions that were pushed down to it. So must the recheck of a row that another
// transaction has updated.

#include <optional>
#include <vector>

#include "postgres/executor/index_conditions.h"
#include "postgres/table/layout.h"

namespace firn {

class BufferScan {
 public:
  // `node` scans one table. `index` is set for a lookup, and must outlive this.
  BufferScan(CustomScanState* node, SharedLayout layout, IndexConditions* index)
      : node_(node), layout_(std::move(layout)), index_(index) {}

  bool MeetsPushedConditions(TupleTableSlot* row);

  // Whether they are found through the index of a lookup.
  bool MayUseIndex() const;
  // How many buffered rows meet them. The first call finds those.
  size_t size();
  // Puts one of them in the node's scan slot.
  void Store(size_t index) const;
  void Forget() { rows_.reset(); }

 private:
  CustomScanState* const node_;
  const SharedLayout layout_;
  IndexConditions* const index_;
  std::optional<ExprState*> conditions_;
  std::optional<std::vector<ItemPointerData>> rows_;
};

}  // namespace firn
