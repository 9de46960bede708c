#pragma once

#include <cstdint>
#include <vector>

#include "common/fields.h"

namespace firn::protocol {

// Where a write has put its rows. Its files are grouped by partition, and within one the rows keep their order.
class RowOrder {
 public:
  // The next rows went to that partition. Partitions are numbered as they come.
  void Add(size_t partition, size_t rows);

  // For rows counted as they came, in ascending order: their places, counted through the files.
  std::vector<uint64_t> PlacesOf(const std::vector<uint64_t>& rows) const;

 private:
  std::vector<uint32_t> runs_;  // Each a partition, and in its low bits a number of rows.
  std::vector<uint64_t> partition_rows_;

 public:
  FIRN_FIELDS(runs_, partition_rows_)
};

}  // namespace firn::protocol
