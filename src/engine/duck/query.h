#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/duck/backend_calls.h"
#include "engine/duck/input_scan.h"
#include "engine/job.h"
#include "engine/scan/scan_source.h"
#include "protocol/messages.h"

namespace firn::engine {

struct Query {
  std::string sql;
  std::vector<ScanSource> sources;
  std::vector<protocol::Parameter> parameters;
  std::vector<std::shared_ptr<InputRows>> inputs;
  BackendCalls* calls = nullptr;  // If the SQL has any.
};

using BatchConsumer = std::function<void(const protocol::Batch&)>;

// Runs a query on a DuckDB connection of its own, and stops when the job is cancelled. Throws Error.
// The result is streamed: DuckDB gets ahead of `consume` by a bounded buffer only. A query that is just a scan returns
// the rows in the order of its files.
//
// A query that runs out of memory gets a second attempt, in frugal mode (memory_plan.h), unless `consume` already has
// rows. If it can forget those, `start_over` makes it do so. `consume` must then not wait for a backend.
void RunQuery(Job& job, Query query, const BatchConsumer& consume, const std::function<void()>& start_over = {});

// DuckDB's plan, indented like the output of PostgreSQL's EXPLAIN.
std::vector<std::string> ExplainQuery(Job& job, Query query);

}  // namespace firn::engine
