#pragma once

// DuckDB keeps only the message of a foreign exception, so ours cross it in its own type.

#include <duckdb/common/error_data.hpp>

#include "common/error.h"

namespace firn::engine {

[[noreturn]] void ThrowThroughDuck(const Error& error);
Error FromDuckError(const duckdb::ErrorData& error);

}  // namespace firn::engine
