#include "engine/duck/query.h"

#include <duckdb.hpp>
#include <duckdb/main/query_result_stream.hpp>
#include <format>

#include "common/json.h"
#include "common/text.h"
#include "engine/duck/batch_format.h"
#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"
#include "engine/duck/iceberg_scan.h"
#include "engine/duck/plan_repairs.h"
#include "engine/duck/query_buffers.h"

namespace firn::engine {
namespace {

using SharedSources = std::shared_ptr<const std::vector<ScanSource>>;

// The buffer for a streamed result is the memory limit divided by this.
constexpr int64_t kLimitPerStreamedByte = 512;
constexpr auto kCancelCheckInterval = std::chrono::milliseconds(20);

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
duckdb::unique_ptr<protocol::Batch> NextBatch(duckdb::QueryResultStream<BatchFormat>& result) {
  for (auto state = result.ExecuteTask(); !duckdb::IsObservable(state); state = result.ExecuteTask()) {
    if (state != duckdb::QueryResultState::NOT_READY) result.WaitForTask();
  }
  CheckResult(result);
  auto batch = result.Fetch();
  CheckResult(result);  // A failed query may still give a buffered batch, and the next Fetch would hide the cause.
  return batch;
}

// One attempt at a query, on a connection of its own.
class Attempt {
 public:
  Attempt(Job& job, const Query& query, const SharedSources& sources, bool is_frugal)
      : job_(job),
        query_(query),
        connection_(job.engine.database.instance()),
        memory_(duckdb::make_shared_ptr<QueryMemory>(job.engine.database.memory_pool(), *connection_.context,
                                                     job.spill_quota, is_frugal)),
        membership_(memory_->pool, *memory_) {
    duckdb::ClientContext& context = *connection_.context;
    UseQueryBuffers(context, memory_);
    context.config.max_streaming_buffer_size = job.engine.memory_limit() / kLimitPerStreamedByte;
    for (size_t i = 0; i < sources->size(); ++i) {
      const std::vector<protocol::Parameter>& summaries = sources->at(i).summaries;
      for (size_t j = 0; j < summaries.size(); ++j)
        context.config.SetUserVariable(protocol::SummaryVariable(i, j), ValueOf(summaries[j]));
    }
    SetScanSources(context, job.engine.data_files, sources);
    SetInputs(context, query.inputs);
    SetBackendCalls(context, query.calls);
  }

  QueryMemory& memory() { return *memory_; }

  void Run(const BatchConsumer& consume) try {
    duckdb::vector<duckdb::Value> values;
    for (const protocol::Parameter& parameter : query_.parameters) values.push_back(ValueOf(parameter));
    const Job::CancelHook interrupt(job_, [&] { connection_.Interrupt(); });
    auto submitted = connection_.Submit(job_.engine.database.Parse(connection_, query_.sql)->Copy(), values,
                                        duckdb::QueryParameters(duckdb::make_shared_ptr<BatchFormat>()));
    CheckResult(*submitted);
    job_.CheckCancelled();  // Starting a query clears an interrupt that came before it.
    duckdb::QueryResultStream<BatchFormat> result(std::move(submitted));
    try {
      while (const auto batch = NextBatch(result)) consume(*batch);
    } catch (...) {
      connection_.Interrupt();  // Closing the result waits for the query's tasks.
      throw;
    }
    // An interrupted stream may end without an error, and must not pass for the whole result.
    job_.CheckCancelled();
    memory_->MakeFinal();
  } catch (const duckdb::Exception& error) {
    throw FromDuckError(duckdb::ErrorData(error));  // DuckDB throws some errors instead of storing them in the result.
  }

 private:
  Job& job_;
  const Query& query_;
  duckdb::Connection connection_;
  const duckdb::shared_ptr<QueryMemory> memory_;
  const MemoryPool::Membership membership_;
};

// Runs a query once, or twice if it lacks memory. It decides when the rows go to their consumer, since there is no
// second attempt after that, and no fallback to PostgreSQL.
class QueryRunner {
 public:
  QueryRunner(Job& job, Query query, const BatchConsumer& consume, const std::function<void()>& start_over)
      : job_(job),
        query_(std::move(query)),
        sources_(std::make_shared<const std::vector<ScanSource>>(std::move(query_.sources))),
        consume_(consume),
        start_over_(start_over),
        turn_(job.engine.database.memory_pool().frugal_turn, std::defer_lock) {}

  void Run() {
    if (!Try(/*is_frugal=*/false)) {
      if (start_over_) start_over_();
      held_back_.reset();
      // An input may come from a query that needs the turn as well.
      for (const auto& input : query_.inputs) {
        while (!input->WaitFor(SIZE_MAX, kCancelCheckInterval)) job_.CheckCancelled();
      }
      do {
        job_.CheckCancelled();
      } while (was_large_ && !turn_.try_lock_for(kCancelCheckInterval));
      Try(/*is_frugal=*/true);
    }
    if (!held_back_) return;
    EndTurn();
    for (const SpillFile::Extent extent : held_back_->batches) {
      job_.CheckCancelled();
      consume_(held_back_->file.Read(extent));
    }
  }

 private:
  struct HeldBackRows {
    explicit HeldBackRows(std::shared_ptr<SpillQuota> quota) : file(std::move(quota)) {}

    SpillFile file;
    std::vector<SpillFile::Extent> batches;
  };

  // Returns false if the query needs another attempt, and can have one.
  bool Try(bool is_frugal) {
    Attempt attempt(job_, query_, sources_, is_frugal);
    try {
      attempt.Run([&](const protocol::Batch& batch) { Take(batch, attempt.memory()); });
      return true;
    } catch (const Error& error) {
      const bool lacked_memory = error.code == sqlstate::kOutOfMemory || attempt.memory().IsPreempted();
      if (!lacked_memory || has_sent_rows_ || is_frugal) throw;
      // A function of the backend's may run a query that needs the turn as well.
      was_large_ = attempt.memory().WasEverLarge() && query_.calls == nullptr;
      return false;
    }
  }

  void Take(const protocol::Batch& batch, QueryMemory& memory) {
    const bool is_first = !has_sent_rows_ && !held_back_;
    if (is_first && !start_over_) {
      if (memory.MayRunOutInJoin()) {
        held_back_.emplace(job_.spill_quota);
      } else {
        memory.MakeFinal();
        has_sent_rows_ = true;
        EndTurn();
      }
    }
    if (held_back_) {
      held_back_->batches.push_back(held_back_->file.Put(batch));
    } else {
      consume_(batch);
    }
  }

  // The rows may be for a cursor, which its client can leave open for ever.
  void EndTurn() {
    if (turn_) turn_.unlock();
  }

  Job& job_;
  Query query_;
  const SharedSources sources_;
  const BatchConsumer& consume_;
  const std::function<void()>& start_over_;
  std::unique_lock<std::timed_mutex> turn_;
  bool was_large_ = false;
  bool has_sent_rows_ = false;
  std::optional<HeldBackRows> held_back_;
};

}  // namespace

void RunQuery(Job& job, Query query, const BatchConsumer& consume, const std::function<void()>& start_over) {
  QueryRunner(job, std::move(query), consume, start_over).Run();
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
