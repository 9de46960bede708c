#pragma once

// Iceberg fields as Parquet columns: their schema, and their values with repetition and definition levels.

#include <parquet/file_writer.h>
#include <parquet/schema.h>

#include "iceberg/values/schema.h"
#include "protocol/batch.h"

namespace firn::engine {

std::shared_ptr<parquet::schema::GroupNode> ToParquetSchema(const iceberg::Schema& schema);

// Writes `count` rows of `column` as the next leaves of `row_group`. Throws Error for a NULL in a required field.
void WriteParquetColumn(parquet::RowGroupWriter& row_group, const iceberg::Field& field, const protocol::Column& column,
                        size_t first, size_t count);

}  // namespace firn::engine
