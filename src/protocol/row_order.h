#pragma once

#include <cstdint>
#include <vector>

#include "common/fields.h"

namespace firn::protocol {

// A write to a partitioned table reorders its rows: the files are grouped by partition, and only within a partition do
// rows keep their order. RowOrder records which partition each row went to, so that the writer can find a row again in
// order to delete it.
class RowOrder {
 public:
  // Records that the next `rows` input rows went to `partition`. Partitions are numbered in order of first appearance.
  void Add(size_t partition, size_t rows);

  // Maps positions in the input, which must ascend, to positions in the written files taken end to end.
  std::vector<uint64_t> WrittenPositionsOf(const std::vector<uint64_t>& rows) const;

  // The inverse, for one row.
  uint64_t InputPositionOf(uint64_t written) const;

 private:
  // Of each partition.
  std::vector<uint64_t> FirstWrittenPositions() const;

  std::vector<uint32_t> runs_;  // Each has a partition in its high bits, and a number of rows in its low bits.
  std::vector<uint64_t> partition_rows_;

 public:
  FIRN_FIELDS(runs_, partition_rows_)
};

}  // namespace firn::protocol
