#include "engine/duck/batch_format.h"

#include <duckdb/main/retained_result_collection.hpp>

#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"

namespace firn::engine {
namespace {

struct BatchUnit : duckdb::ResultUnit {
  explicit BatchUnit(protocol::Batch rows)
      : ResultUnit(rows.rows, rows.ByteSize()), batch(duckdb::make_uniq<protocol::Batch>(std::move(rows))) {}

  duckdb::unique_ptr<protocol::Batch> batch;
};

struct Producer : duckdb::ResultFormatLocalState {
  duckdb::unique_ptr<BatchUnit> finished;
};

}  // namespace

duckdb::unique_ptr<protocol::Batch> BatchFormat::UnpackUnit(duckdb::unique_ptr<duckdb::ResultUnit> unit) {
  return unit ? std::move(unit->Cast<BatchUnit>().batch) : nullptr;
}

duckdb::unique_ptr<BatchFormat::GlobalState> BatchFormat::InitGlobal(const duckdb::ResultFormatContext& /*context*/) {
  return duckdb::make_uniq<GlobalState>();
}

duckdb::unique_ptr<duckdb::ResultFormatLocalState> BatchFormat::InitLocal(GlobalState& /*shared*/) {
  return duckdb::make_uniq<Producer>();
}

void BatchFormat::AppendToUnit(GlobalState& /*shared*/, duckdb::ResultFormatLocalState& local,
                               duckdb::DataChunk& chunk) {
  if (chunk.size() == 0) return;
  local.Cast<Producer>().finished = duckdb::make_uniq<BatchUnit>(KeepingErrors([&] { return ToBatch(chunk); }));
}

bool BatchFormat::IsUnitFinished(duckdb::ResultFormatLocalState& local) {
  return local.Cast<Producer>().finished != nullptr;
}

duckdb::unique_ptr<duckdb::ResultUnit> BatchFormat::FinishUnit(GlobalState& /*shared*/,
                                                               duckdb::ResultFormatLocalState& local) {
  return std::move(local.Cast<Producer>().finished);
}

// Results are always streamed. DuckDB asks for this only if a query ends, with no rows, before its stream is opened.
duckdb::unique_ptr<duckdb::RetainedResultCollection> BatchFormat::CreateCollection(
    duckdb::ClientContext& context, GlobalState& shared, const duckdb::ResultFormatContext& format) {
  return duckdb::ChunkFormat::InMemory()->CreateCollection(context, shared, format);
}

}  // namespace firn::engine
