#include "engine/duck/query.h"

#include <duckdb.hpp>
#include <duckdb/main/query_result_stream.hpp>
#include <format>

#include "common/json.h"
#include "common/text.h"
#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"
#include "engine/duck/iceberg_scan.h"
#include "engine/duck/plan_repairs.h"

namespace firn::engine {
namespace {

// The buffer for a streamed result is the memory limit divided by this. It is so small because DuckDB counts 16 bytes
// for a string of any length, so the real size may be a hundred times the counted one.
constexpr int64_t kLimitPerStreamedByte = 2048;

// Shortens long BLOB constants in a plan to "...". They are tables of time zones and letter case, of no use to a
// reader.
std::string WithoutBlobs(std::string text) {
  constexpr std::string_view kEnd = "'::BLOB";
  for (size_t end = text.find(kEnd, 1); end != std::string::npos; end = text.find(kEnd, end + 1)) {
    const size_t start = text.rfind('\'', end - 1);
    if (start == std::string::npos || end - start < 60) continue;
    text.replace(start, end + kEnd.size() - start, "...");
    end = start;
  }
  return text;
}

void DescribeNode(const nlohmann::ordered_json& node, const std::string& indent, std::vector<std::string>& lines) {
  std::string name = node.at("name");
  name.erase(name.find_last_not_of(' ') + 1);
  if (name == kLocalDictionariesStep) {
    DescribeNode(node.at("children").at(0), indent, lines);
    return;
  }
  lines.push_back(indent + "->  " + name);
  const std::string inner = indent + "      ";
  for (const auto& [key, value] : node.at("extra_info").items()) {
    const std::string text = value.is_array() ? Join(value, ", ") : value.get<std::string>();
    if (text.empty() || key == "Function" || key == "Estimated Cardinality") continue;
    lines.push_back(std::format("{}{}: {}", inner, key, WithoutBlobs(text)));
  }
  for (const auto& child : node.at("children")) DescribeNode(child, inner, lines);
}

void CheckResult(auto& result) {
  if (result.HasError()) throw FromDuckError(result.GetErrorObject());
}

duckdb::Value ValueOf(const protocol::Parameter& parameter) {
  duckdb::vector<duckdb::Value> items;
  for (const iceberg::Literal& value : parameter.values) items.push_back(ToDuckValue(parameter.type, value));
  return parameter.is_list ? duckdb::Value::LIST(ToDuckType(parameter.type), std::move(items)) : items.at(0);
}

// Fetch alone would busy-wait while all of the query's tasks run on other threads, so this waits for them first.
duckdb::unique_ptr<duckdb::DataChunk> NextChunk(duckdb::QueryResultStream<>& result) {
  for (auto state = result.ExecuteTask(); !duckdb::IsObservable(state); state = result.ExecuteTask()) {
    if (state != duckdb::QueryResultState::NOT_READY) result.WaitForTask();
  }
  CheckResult(result);
  auto chunk = result.Fetch();
  CheckResult(result);  // A failed query may still give a buffered chunk, and the next Fetch would hide the cause.
  return chunk;
}

void Stream(Job& job, duckdb::Connection& connection, const Query& query, const BatchConsumer& consume) try {
  duckdb::vector<duckdb::Value> values;
  for (const protocol::Parameter& parameter : query.parameters) values.push_back(ValueOf(parameter));
  const Job::CancelHook interrupt(job, [&] { connection.Interrupt(); });
  auto submitted = connection.Submit(job.engine.database.Parse(connection, query.sql)->Copy(), values);
  CheckResult(*submitted);
  job.CheckCancelled();  // Starting a query clears an interrupt that came before it.
  duckdb::QueryResultStream result(std::move(submitted));
  try {
    while (const auto chunk = NextChunk(result)) {
      if (chunk->size() > 0) consume(ToBatch(*chunk));
    }
  } catch (...) {
    connection.Interrupt();  // Closing the result waits for the query's tasks.
    throw;
  }
  job.CheckCancelled();  // An interrupted stream may end without an error, and must not pass for the whole result.
} catch (const duckdb::Exception& error) {
  throw FromDuckError(duckdb::ErrorData(error));  // DuckDB throws some errors instead of storing them in the result.
}

}  // namespace

void RunQuery(Job& job, Query query, const BatchConsumer& consume) {
  duckdb::Connection connection(job.engine.database.instance());
  connection.context->config.max_streaming_buffer_size = job.engine.memory_limit() / kLimitPerStreamedByte;
  for (size_t i = 0; i < query.sources.size(); ++i) {
    connection.context->config.SetUserVariable(protocol::kWholeFileRowsVariable + std::to_string(i),
                                               duckdb::Value::BIGINT(query.sources[i].whole_file_rows));
  }
  SetScanSources(*connection.context, job.engine.data_files, std::move(query.sources));
  SetInputs(*connection.context, std::move(query.inputs));
  Stream(job, connection, query, consume);
}

std::vector<std::string> ExplainQuery(Job& job, Query query) {
  query.sql = "EXPLAIN (FORMAT JSON) " + query.sql;
  std::vector<std::string> lines;
  RunQuery(job, std::move(query), [&](const protocol::Batch& rows) {
    for (const auto& node : nlohmann::ordered_json::parse(rows.columns.at(1).BytesAt(0))) DescribeNode(node, "", lines);
  });
  return lines;
}

}  // namespace firn::engine
