#pragma once

// DuckDB buffers a streamed result up to a number of bytes, but of its own chunks it counts 16 bytes for a string of
// any length. In this format the buffer holds our batches, at their real size.

#include <duckdb/main/result_format.hpp>

#include "protocol/batch.h"

namespace firn::engine {

class BatchFormat : public duckdb::ResultFormat {
 public:
  // duckdb::QueryResultStream needs these four.
  using T = protocol::Batch;
  using GlobalState = duckdb::ResultFormatGlobalState;
  static constexpr const char* NAME = "pg_firn_batch";
  static duckdb::unique_ptr<T> UnpackUnit(duckdb::unique_ptr<duckdb::ResultUnit> unit);

  const char* Name() const override { return NAME; }
  duckdb::unique_ptr<GlobalState> InitGlobal(const duckdb::ResultFormatContext& context) override;
  duckdb::unique_ptr<duckdb::ResultFormatLocalState> InitLocal(GlobalState& shared) override;
  void AppendToUnit(GlobalState& shared, duckdb::ResultFormatLocalState& local, duckdb::DataChunk& chunk) override;
  bool IsUnitFinished(duckdb::ResultFormatLocalState& local) override;
  duckdb::unique_ptr<duckdb::ResultUnit> FinishUnit(GlobalState& shared,
                                                    duckdb::ResultFormatLocalState& local) override;
  duckdb::unique_ptr<duckdb::RetainedResultCollection> CreateCollection(
      duckdb::ClientContext& context, GlobalState& shared, const duckdb::ResultFormatContext& format) override;
};

}  // namespace firn::engine
