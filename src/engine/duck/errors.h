#pragma once

// DuckDB keeps only the message of a foreign exception, so ours cross it in its own type.

#include <duckdb/common/error_data.hpp>

#include "common/error.h"

namespace firn::engine {

[[noreturn]] void ThrowThroughDuck(const Error& error);
auto KeepingErrors(const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    ThrowThroughDuck(error);
  }
}

Error FromDuckError(const duckdb::ErrorData& error);

// Call it in a catch block around the reading of a Parquet file. DuckDB does not always say which one it failed on.
[[noreturn]] void RethrowNaming(const std::string& url, const std::exception& caught);

}  // namespace firn::engine
