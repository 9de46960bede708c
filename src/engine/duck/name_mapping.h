#pragma once

#include <duckdb/common/multi_file/multi_file_data.hpp>

#include "iceberg/table_metadata.h"

namespace firn::engine {

// Gives the columns of a file that was written without field ids the ids of the table's name mapping.
// A column that the mapping does not have gets an id that no field has.
void ApplyNameMapping(duckdb::vector<duckdb::MultiFileColumnDefinition>& columns,
                      const std::vector<iceberg::MappedField>& mapping);

// Gives the columns of a plain Parquet file the field ids in `ids`. They are matched by position, because DuckDB
// renames columns whose names differ only in case.
void ApplyColumnIds(duckdb::vector<duckdb::MultiFileColumnDefinition>& columns,
                    const std::vector<iceberg::MappedField>& ids);

}  // namespace firn::engine
