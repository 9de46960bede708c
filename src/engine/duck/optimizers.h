#pragma once

// Most of DuckDB's wrong answers have come from its optimizers, and each release adds new ones. So all are disabled
// except those listed in optimizers.cpp, each of which a benchmark needs and the differential tester exercises.

namespace duckdb {
struct DBConfig;
}

namespace firn::engine {

void AllowListedOptimizers(duckdb::DBConfig& config);

}  // namespace firn::engine
