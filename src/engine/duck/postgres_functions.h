#pragma once

namespace duckdb {
class ExtensionLoader;
}

namespace firn::engine {

// Functions with PostgreSQL's results and errors, for where DuckDB's own differ:
//   pg_add, pg_subtract, pg_multiply, pg_divide   on two INTEGER, BIGINT, FLOAT or DOUBLE values
//   pg_modulo                                     on two INTEGER or BIGINT values
//   pg_smallint, pg_integer                       a BIGINT's range check, giving INTEGER
//   pg_sum, pg_avg                                aggregates of floats
// And the parts from which the backend builds sums of wide decimals, which could overflow here:
//   decimal_high, decimal_low                     the signed upper and unsigned lower 64 bits
//   decimal_places                                the decimals left once trailing zeros are cut
void RegisterPostgresFunctions(duckdb::ExtensionLoader& loader);

}  // namespace firn::engine
