#pragma once

#include <map>
#include <string>

#include "iceberg/table_metadata.h"

namespace firn::engine {

// How a Parquet file is written, by its table's properties.
struct FileSettings {
  static FileSettings Of(const iceberg::TableMetadata& table);

  // The memory that the bloom filters of this many rows take, since they are written only at the end of their file.
  int64_t FilterBytes(int64_t rows) const;

  std::string compression;  // A codec's name in Iceberg's table property.
  int64_t page_rows = 0;    // 0 leaves these two to the Parquet library.
  int64_t page_bytes = 0;
  std::map<iceberg::FieldId, double> bloom_filters;  // With the share of absent values that each may let through.
};

}  // namespace firn::engine
