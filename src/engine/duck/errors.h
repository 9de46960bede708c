#pragma once

// When our code throws inside a DuckDB callback, DuckDB keeps only the exception's message, and the SQLSTATE, detail
// and hint would be lost. So an Error is wrapped in a duckdb::Exception on its way in, and unwrapped on its way out.

#include <duckdb/common/error_data.hpp>

#include "common/error.h"

namespace firn::engine {

class DataFiles;

[[noreturn]] void ThrowThroughDuck(const Error& error);

// Runs `work` inside a DuckDB callback, and passes any Error that it throws to ThrowThroughDuck.
auto KeepingErrors(const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    ThrowThroughDuck(error);
  }
}

// Unwraps an Error of ours. Of DuckDB's own errors, all but an interrupt, out of memory and I/O become internal errors.
Error FromDuckError(const duckdb::ErrorData& error);

// Call it in a catch block around the reading of a Parquet file.
// DuckDB raises the same kinds of error for a damaged file as for a bug of its own, and a user who hears of damage
// will restore a backup. So the file counts as damaged only if Arrow cannot read it either.
[[noreturn]] void RethrowFromFile(DataFiles& files, const std::string& url, const std::exception& caught);

}  // namespace firn::engine
