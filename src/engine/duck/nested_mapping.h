#pragma once

#include <duckdb/common/multi_file/multi_file_data.hpp>
#include <duckdb/planner/expression.hpp>

#include "iceberg/values/schema.h"

namespace firn::engine {

// Turns `input`, a struct or list as one file has it, into `field` as the table has it now. Members go by field id.
// `field` must outlive the result.
// DuckDB's own mapping would cast a member of any type, where CheckStoredType refuses what is not exact.
duckdb::unique_ptr<duckdb::Expression> MapNested(duckdb::unique_ptr<duckdb::Expression> input,
                                                 const duckdb::MultiFileColumnDefinition& stored,
                                                 const iceberg::Field& field);

// Fails the query if the file's column and `field` differ in nesting, or one is text and the other binary.
void CheckStoredType(const duckdb::MultiFileColumnDefinition& stored, const iceberg::Field& field);

// The file's column with that field id, or null.
const duckdb::MultiFileColumnDefinition* FindStored(const duckdb::vector<duckdb::MultiFileColumnDefinition>& columns,
                                                    iceberg::FieldId id);

// In Spark's INT96 timestamps, the day number overflows to a negative one after the year 287564, and DuckDB reads it as
// unsigned. The result lies far before PostgreSQL's first date, so this expression can recognize and correct it.
duckdb::unique_ptr<duckdb::Expression> RepairInt96(duckdb::unique_ptr<duckdb::Expression> input);

}  // namespace firn::engine
