#pragma once

// A task may have to wait for its backend, which is busy with a slow function, or idle behind an open cursor. DuckDB's
// threads serve all queries, so a thread that waits for long gets a stand-in, which runs other tasks meanwhile.

#include <chrono>
#include <functional>

namespace duckdb {
class ClientContext;
}

namespace firn::engine {

// Returns once `wait_for` has given true. That waits no longer than it is told. Throws if the query is interrupted.
void WaitForBackend(duckdb::ClientContext& context, const std::function<bool(std::chrono::milliseconds)>& wait_for);

}  // namespace firn::engine
