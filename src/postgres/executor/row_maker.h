#pragma once

#include <vector>

#include "postgres/planner/engine_plan.h"
#include "postgres/table/layout.h"
#include "protocol/batch.h"

namespace firn {

// Fills a scan's slot from a row of the engine's.
class RowMaker {
 public:
  // `layout` and `memory` must outlive it.
  RowMaker(const std::vector<OutputSpec>& outputs, const TableLayout& layout, MemoryContext memory);

  // Call it once for each batch. Throws Error if the batch is not what the plan expects.
  void Check(const protocol::Batch& batch) const;
  // Values go in the current memory context. Attributes that are no output are left alone. Call it through Pg.
  void Store(const protocol::Batch& batch, size_t row, TupleTableSlot* slot) const;

 private:
  std::vector<std::pair<OutputSpec, Codec>> outputs_;
};

}  // namespace firn
