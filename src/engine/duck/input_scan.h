#pragma once

#include <memory>
#include <variant>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include "engine/write/spill_file.h"
#include "protocol/messages.h"

namespace duckdb {
class ClientContext;
class ExtensionLoader;
}  // namespace duckdb

namespace firn::engine {

// Rows that the backend sends for a query: in memory up to a budget, and then on disk. DuckDB may read them many times,
// and while more are coming. May be shared between threads.
class InputRows {
 public:
  InputRows(protocol::QueryRequest::Input input, size_t memory_budget, std::shared_ptr<SpillQuota> quota)
      : input_(std::move(input)), budget_(memory_budget), spill_(std::move(quota)) {}

  // `batch` has at most protocol::kInputBatchRows rows. Only one thread may call these.
  void Add(protocol::Batch batch);
  // No more will come. With a `failure`, whoever waits for more gets that.
  void End(std::optional<Error> failure = std::nullopt);

  const iceberg::Schema& schema() const { return input_.schema; }
  // An estimate until the end has come.
  uint64_t rows();
  // 0 until the end has come.
  size_t batch_count();

  // Whether that batch, or the end, has come within the time.
  bool WaitFor(size_t index, std::chrono::milliseconds time);
  // Null at the end. A spilled batch is read into `space`, and the result then refers to that.
  const protocol::Batch* At(size_t index, protocol::Batch& space);

 private:
  const protocol::QueryRequest::Input input_;
  size_t budget_;
  SpillFile spill_;

  std::mutex mutex_;
  std::condition_variable has_changed_;
  uint64_t rows_ = 0;
  std::deque<std::variant<protocol::Batch, SpillFile::Extent>> batches_;
  bool has_ended_ = false;
  std::optional<Error> failure_;
};

// The table function `heap_rows(N)` reads input N of those that SetInputs gave to its connection.
void RegisterInputScan(duckdb::ExtensionLoader& loader);
void SetInputs(duckdb::ClientContext& context, std::vector<std::shared_ptr<InputRows>> inputs);

}  // namespace firn::engine
