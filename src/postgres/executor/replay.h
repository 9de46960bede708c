#pragma once

// A subquery that stays in PostgreSQL runs its scan for each outer row, and each request to the engine takes as long as
// to fetch some thousand rows. So after some runs, the scan gives way to one with no conditions. That fetches the table
// once, and replays it from its RowStore: all of it, or by a hash the rows that may equal the outer row's key.

#include <optional>
#include <vector>

#include "postgres/pushdown/engine_plan.h"

namespace firn {

// After how many runs with new values a node should give way to its fallback plan. None if it never should.
std::optional<double> RunsBeforeReplay(const CustomScan* node, const EnginePlan& plan);

// Whether the values of its parameters may change from one run to the next.
bool HasOuterValues(const CustomScan* node);

// The positions of a scan's rows, by the hash of the column that its filter compares with an outer value.
class ReplayIndex {
 public:
  // None if the node's filter has no such comparison.
  static std::optional<ReplayIndex> For(CustomScanState* node);

  // Returns false once there are too many rows to keep.
  bool Add(TupleTableSlot* row, int64_t position);

  // Call it after the last Add, at the start of each run.
  void FindOuterValue();
  // In ascending order. None at the end.
  std::optional<int64_t> NextPosition();

 private:
  // None for NULL, which equals nothing.
  struct Side {
    std::optional<uint32> Hash(ExprContext* context, Oid collation);

    ExprState* value = nullptr;
    FmgrInfo hash{};
  };
  using Entry = std::pair<uint32, uint32>;  // A hash and a position.

  ExprContext* context_ = nullptr;
  Oid collation_ = InvalidOid;
  Side column_;
  Side outer_;
  std::vector<Entry> entries_;
  bool is_sorted_ = false;
  size_t next_ = 0;
  size_t end_ = 0;
};

}  // namespace firn
