#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/scan/scan_source.h"
#include "protocol/messages.h"

namespace duckdb {
class Connection;
}

namespace firn::engine {

// SQL over some scans, on a DuckDB connection of its own. It stops when its job is cancelled. Throws Error.
class Query {
 public:
  using Parameters = std::vector<protocol::Parameter>;

  Query(Job& job, std::vector<ScanSource> sources);
  ~Query();

  // Streams the result: DuckDB works ahead of `consume` only so far. A plain scan keeps the order of its files.
  void Run(const std::string& sql, const Parameters& parameters,
           const std::function<void(const protocol::Batch&)>& consume);

  // The plan, laid out as PostgreSQL lays out its own.
  std::vector<std::string> Explain(const std::string& sql, const Parameters& parameters);

 private:
  Job& job_;
  std::unique_ptr<duckdb::Connection> connection_;
  Job::CancelHook interrupt_;
};

}  // namespace firn::engine
