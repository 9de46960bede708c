#include "engine/duck/input_scan.h"

#include <atomic>
#include <duckdb/main/client_context.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/main/extension/extension_loader.hpp>

#include "engine/duck/backend_wait.h"
#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"
#include "engine/memory_ceiling.h"
#include "protocol/messages.h"

namespace firn::engine {
namespace {

using duckdb::ClientContext;

constexpr char kInputsKey[] = "pg_firn_inputs";
constexpr size_t kBatchesPerThread = 16;

struct Inputs : duckdb::ClientContextState {
  std::vector<std::shared_ptr<InputRows>> inputs;
};

struct Binding : duckdb::TableFunctionData {
  InputRows* input = nullptr;
};

struct Progress : duckdb::GlobalTableFunctionState {
  duckdb::idx_t MaxThreads() const override { return batches_at_start / kBatchesPerThread + 1; }

  std::atomic<size_t> next = 0;
  size_t batches_at_start = 0;  // 0 if more are coming: one thread is enough to wait for them.
};

// The batches that one thread has claimed and not yet read.
struct ClaimedBatches : duckdb::LocalTableFunctionState {
  size_t next = 0;
  size_t end = 0;
};

InputRows& InputOf(const duckdb::FunctionData& binding) { return *binding.Cast<Binding>().input; }

duckdb::unique_ptr<duckdb::FunctionData> Bind(ClientContext& context, duckdb::TableFunctionBindInput& call,
                                              duckdb::vector<duckdb::LogicalType>& types,
                                              duckdb::vector<duckdb::Identifier>& names) {
  auto binding = duckdb::make_uniq<Binding>();
  binding->input =
      context.registered_state->Get<Inputs>(kInputsKey)->inputs.at(call.inputs[0].GetValue<int32_t>()).get();
  for (const iceberg::Field& field : binding->input->schema()) {
    types.push_back(ToDuckType(field.type));
    names.emplace_back(field.name);
  }
  return binding;
}

void Read(ClientContext& context, duckdb::TableFunctionInput& call, duckdb::DataChunk& output) {
  auto& progress = call.global_state->Cast<Progress>();
  auto& claimed = call.local_state->Cast<ClaimedBatches>();
  if (claimed.next == claimed.end) {
    claimed.next = progress.next.fetch_add(kBatchesPerThread);
    claimed.end = claimed.next + kBatchesPerThread;
  }
  InputRows& input = InputOf(*call.bind_data);
  const size_t index = claimed.next++;
  WaitForBackend(context, [&](auto time) { return input.WaitFor(index, time); });
  protocol::Batch space;
  const protocol::Batch* batch = KeepingErrors([&] { return input.At(index, space); });
  if (batch == nullptr) return;
  for (size_t i = 0; i < batch->columns.size(); ++i) FromColumn(batch->columns[i], output.data[i]);
  output.SetChildCardinality(batch->rows);
}

}  // namespace

void InputRows::Add(protocol::Batch batch) {
  static_assert(protocol::kInputBatchRows <= STANDARD_VECTOR_SIZE);
  const size_t count = batch.rows;
  budget_ -= std::min(budget_, batch.ByteSize());
  decltype(batches_)::value_type kept = std::move(batch);
  if (budget_ == 0) kept = spill_.Put(std::get<protocol::Batch>(kept));
  const std::lock_guard lock(mutex_);
  rows_ += count;
  batches_.push_back(std::move(kept));
  has_changed_.notify_all();
}

void InputRows::End(std::optional<Error> failure) {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  failure_ = std::move(failure);
  has_changed_.notify_all();
}

uint64_t InputRows::rows() {
  const std::lock_guard lock(mutex_);
  return has_ended_ ? rows_ : std::max(rows_, input_.estimated_rows);
}

size_t InputRows::batch_count() {
  const std::lock_guard lock(mutex_);
  return has_ended_ ? batches_.size() : 0;
}

bool InputRows::WaitFor(size_t index, std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  return has_changed_.wait_for(lock, time, [&] { return has_ended_ || index < batches_.size(); });
}

const protocol::Batch* InputRows::At(size_t index, protocol::Batch& space) {
  std::unique_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
  if (index >= batches_.size()) return nullptr;
  if (const auto* batch = std::get_if<protocol::Batch>(&batches_[index])) return batch;
  const SpillFile::Extent extent = std::get<SpillFile::Extent>(batches_[index]);
  lock.unlock();
  CheckMayAllocate(extent.bytes, /*copies=*/2);  // As read, and as decoded.
  space = spill_.Read(extent);
  return &space;
}

void RegisterInputScan(duckdb::ExtensionLoader& loader) {
  duckdb::TableFunction scan(protocol::kInputFunction, {duckdb::LogicalTypeId::INTEGER}, Read, Bind);
  scan.init_global = [](ClientContext&,
                        duckdb::TableFunctionInitInput& call) -> duckdb::unique_ptr<duckdb::GlobalTableFunctionState> {
    auto progress = duckdb::make_uniq<Progress>();
    progress->batches_at_start = InputOf(*call.bind_data).batch_count();
    return progress;
  };
  scan.init_local = [](duckdb::ExecutionContext&, duckdb::TableFunctionInitInput&,
                       duckdb::GlobalTableFunctionState*) -> duckdb::unique_ptr<duckdb::LocalTableFunctionState> {
    return duckdb::make_uniq<ClaimedBatches>();
  };
  scan.get_partition_data = [](ClientContext&, duckdb::TableFunctionGetPartitionInput& call) {
    return duckdb::OperatorPartitionData(call.local_state->Cast<ClaimedBatches>().end / kBatchesPerThread);
  };
  scan.cardinality = [](ClientContext&, const duckdb::FunctionData* binding) {
    return duckdb::make_uniq<duckdb::NodeStatistics>(InputOf(*binding).rows());
  };
  scan.verify_serialization = false;
  loader.RegisterFunction(std::move(scan));
}

void SetInputs(ClientContext& context, std::vector<std::shared_ptr<InputRows>> inputs) {
  context.registered_state->GetOrCreate<Inputs>(kInputsKey)->inputs = std::move(inputs);
}

}  // namespace firn::engine
