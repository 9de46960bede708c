#include "engine/duck/frugal_sort.h"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/function/create_sort_key.hpp>
#include <duckdb/main/client_context.hpp>
#include <duckdb/storage/buffer_manager.hpp>

#include "engine/duck/batch_sorter.h"
#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"
#include "engine/duck/memory_pool.h"

namespace firn::engine {
namespace {

constexpr size_t kBudgetPerSort = 4;  // A query may have other sorts, and joins.

class PhysicalFrugalSort : public duckdb::PhysicalOperator {
 public:
  PhysicalFrugalSort(duckdb::PhysicalPlan& plan, duckdb::PhysicalOrder& order)
      : PhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, order.types, order.estimated_cardinality),
        orders_(std::move(order.orders)),
        projections_(order.projections) {
    children.push_back(order.children[0]);
  }

  std::string GetName() const override { return "FRUGAL_SORT"; }
  bool IsSink() const override { return true; }
  bool IsSource() const override { return true; }
  duckdb::OrderPreservationType SourceOrder() const override { return duckdb::OrderPreservationType::FIXED_ORDER; }

  // A LIMIT above it may have been planned for batch indexes, which DuckDB's sort gives. All rows are one batch.
  bool SupportsPartitioning(const duckdb::OperatorPartitionInfo& wanted) const override {
    return !wanted.RequiresPartitionColumns();
  }
  duckdb::OperatorPartitionData GetPartitionData(duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& /*chunk*/,
                                                 duckdb::GlobalSourceState& /*shared*/,
                                                 duckdb::LocalSourceState& /*local*/,
                                                 const duckdb::OperatorPartitionInfo& /*wanted*/) const override {
    return duckdb::OperatorPartitionData(0);
  }

  duckdb::unique_ptr<duckdb::GlobalSinkState> GetGlobalSinkState(duckdb::ClientContext& context) const override {
    return duckdb::make_uniq<State>(context, orders_);
  }

  duckdb::SinkResultType Sink(duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& input,
                              duckdb::OperatorSinkInput& sink) const override {
    auto& state = sink.global_state.Cast<State>();
    const std::lock_guard lock(state.mutex);  // The branches of a UNION ALL may run at once.
    state.key_values.Reset();
    state.key_executor.Execute(input, state.key_values);
    duckdb::DataChunk key;
    key.Initialize(duckdb::Allocator::DefaultAllocator(), {duckdb::LogicalType::BLOB});
    duckdb::CreateSortKeyHelpers::CreateSortKey(state.key_values, state.modifiers, key.data[0]);
    key.SetChildCardinality(input.size());
    duckdb::DataChunk payload;
    payload.InitializeEmpty(types);
    payload.ReferenceColumns(input, projections_);
    KeepingErrors([&] {
      protocol::Batch batch = ToBatch(key);
      std::ranges::move(ToBatch(payload).columns, std::back_inserter(batch.columns));
      state.sorter.Add(std::move(batch));
    });
    state.UpdateReservation();
    return duckdb::SinkResultType::NEED_MORE_INPUT;
  }

  duckdb::SinkFinalizeType Finalize(duckdb::Pipeline& /*pipeline*/, duckdb::Event& /*event*/,
                                    duckdb::ClientContext& context,
                                    duckdb::OperatorSinkFinalizeInput& sink) const override {
    auto& state = sink.global_state.Cast<State>();
    while (KeepingErrors([&] { return state.sorter.PrepareOutput(); })) {
      context.InterruptCheck();
      state.UpdateReservation();
    }
    return duckdb::SinkFinalizeType::READY;
  }

 protected:
  duckdb::SourceResultType GetDataInternal(duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& output,
                                           duckdb::OperatorSourceInput& /*source*/) const override {
    auto& state = sink_state->Cast<State>();
    const protocol::Batch batch = KeepingErrors([&] { return state.sorter.Next(STANDARD_VECTOR_SIZE); });
    state.UpdateReservation();
    if (batch.rows == 0) return duckdb::SourceResultType::FINISHED;
    for (size_t i = 0; i < types.size(); ++i) FromColumn(batch.columns[i + 1], output.data[i]);
    output.SetChildCardinality(batch.rows);
    return duckdb::SourceResultType::HAVE_MORE_OUTPUT;
  }

 private:
  struct State : duckdb::GlobalSinkState {
    State(duckdb::ClientContext& context, const duckdb::vector<duckdb::BoundOrderByNode>& orders)
        : buffers(duckdb::BufferManager::GetBufferManager(context)),
          key_executor(context),
          sorter(QueryMemory::Of(context).spill_quota, buffers.GetMaxMemory() / kBudgetPerSort) {
      duckdb::vector<duckdb::LogicalType> key_types;
      for (const duckdb::BoundOrderByNode& order : orders) {
        key_executor.AddExpression(*order.expression);
        key_types.push_back(order.expression->GetReturnType());
        modifiers.push_back(duckdb::OrderModifiers::Parse(order.GetOrderModifier()));
      }
      key_values.Initialize(duckdb::Allocator::DefaultAllocator(), key_types);
    }
    ~State() override { buffers.FreeReservedMemory(reserved_bytes); }

    // Tells the pool what the sorter holds, so that other operators spill to make room.
    void UpdateReservation() {
      const size_t bytes = sorter.memory_bytes();
      if (bytes > reserved_bytes) buffers.ReserveMemory(bytes - reserved_bytes);
      if (bytes < reserved_bytes) buffers.FreeReservedMemory(reserved_bytes - bytes);
      reserved_bytes = bytes;
    }

    duckdb::BufferManager& buffers;
    std::mutex mutex;
    duckdb::ExpressionExecutor key_executor;
    duckdb::vector<duckdb::OrderModifiers> modifiers;
    duckdb::DataChunk key_values;
    BatchSorter sorter;
    size_t reserved_bytes = 0;
  };

  const duckdb::vector<duckdb::BoundOrderByNode> orders_;
  const duckdb::vector<duckdb::idx_t> projections_;
};

}  // namespace

bool IsTooLargeForDuckSort(size_t rows, size_t bytes, size_t threads, size_t budget_bytes) {
  const size_t runs = bytes / (budget_bytes / 4 / threads) + 1;  // Its threads share about a quarter for their runs.
  const size_t pinned_rows = std::min<size_t>(rows, threads * (DEFAULT_ROW_GROUP_SIZE + runs * STANDARD_VECTOR_SIZE));
  return pinned_rows * (bytes / rows) > budget_bytes / 4 * 3;
}

duckdb::PhysicalOperator& MakeFrugalSort(duckdb::PhysicalPlanGenerator& planner, duckdb::PhysicalOrder& order) {
  return planner.Make<PhysicalFrugalSort>(order);
}

}  // namespace firn::engine
