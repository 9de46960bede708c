#pragma once

#include <duckdb/common/types/data_chunk.hpp>
#include <vector>

namespace firn::engine {

// Whether values of the type differ in size: it is or contains a string or a list.
bool HasVariableSize(const duckdb::LogicalType& type);

// About the bytes that rows of a chunk take once they are copied. A constant or a dictionary's entry counts for each
// row that has it, so that may be 2,048 times what the chunk takes now. The chunk must outlive this, unchanged.
class RowSizes {
 public:
  explicit RowSizes(const duckdb::DataChunk& chunk);

  size_t Bytes(size_t first, size_t count) const;

 private:
  size_t fixed_row_bytes_ = 0;
  std::vector<duckdb::RecursiveUnifiedVectorFormat> variable_columns_;
};

}  // namespace firn::engine
