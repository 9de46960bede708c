#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/duck/input_scan.h"
#include "engine/job.h"
#include "engine/scan/scan_source.h"
#include "protocol/messages.h"

namespace firn::engine {

struct Query {
  std::string sql;
  std::vector<ScanSource> sources;
  std::vector<protocol::Parameter> parameters;
  std::vector<InputRows> inputs;
};

using BatchConsumer = std::function<void(const protocol::Batch&)>;

// Runs a query on a DuckDB connection of its own, and stops when the job is cancelled. Throws Error.
// The result streams: DuckDB works ahead of `consume` only so far. A plain scan keeps the order of its files.
void RunQuery(Job& job, Query query, const BatchConsumer& consume);

// The plan, laid out as PostgreSQL lays out its own.
std::vector<std::string> ExplainQuery(Job& job, Query query);

}  // namespace firn::engine
