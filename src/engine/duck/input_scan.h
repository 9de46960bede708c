#pragma once

#include <memory>
#include <variant>

#include "engine/write/spill_file.h"

namespace duckdb {
class ClientContext;
class ExtensionLoader;
}  // namespace duckdb

namespace firn::engine {

// Rows that the backend sent for a query: in memory up to a budget, and then on disk. DuckDB may read them many times.
class InputRows {
 public:
  InputRows(iceberg::Schema schema, size_t memory_budget, std::shared_ptr<SpillQuota> quota)
      : schema_(std::move(schema)), budget_(memory_budget), spill_(std::move(quota)) {}

  // `batch` has at most protocol::kInputBatchRows rows.
  void Add(protocol::Batch batch);

  const iceberg::Schema& schema() const { return schema_; }
  uint64_t rows() const { return rows_; }
  size_t batch_count() const { return batches_.size(); }
  // May be called from several threads. A spilled batch is read into `space`, and the result then refers to that.
  const protocol::Batch& At(size_t index, protocol::Batch& space);

 private:
  iceberg::Schema schema_;
  size_t budget_;
  uint64_t rows_ = 0;
  std::vector<std::variant<protocol::Batch, SpillFile::Extent>> batches_;
  SpillFile spill_;
};

// The table function `heap_rows(N)` reads input N of those that SetInputs gave to its connection.
void RegisterInputScan(duckdb::ExtensionLoader& loader);
void SetInputs(duckdb::ClientContext& context, std::vector<std::shared_ptr<InputRows>> inputs);

}  // namespace firn::engine
